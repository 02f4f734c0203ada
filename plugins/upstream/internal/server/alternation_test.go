package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestRefusedTurnsAreMadeToAlternate(t *testing.T) {
	call, result := sdk.Message{Role: "assistant", Calls: []sdk.Call{{ID: "1", Name: "f"}}}, sdk.Message{Role: "tool", CallID: "1"}
	a, b := says("user", "a"), says("assistant", "b")
	for want, chat := range map[string]sdk.Chat{
		`["a\n\na"]`:                    {Messages: []sdk.Message{a, a}},
		`["s","Continue.","",""]`:       {Messages: []sdk.Message{says("system", "s"), call, result}},
		`["a","","","OK.","a"]`:         {Messages: []sdk.Message{a, call, result, a}},
		`["a","OK.","a"]`:               {Messages: []sdk.Message{a, {Role: "assistant"}, a}},
		`["Continue.","b","Continue."]`: {Messages: []sdk.Message{b}},
		`["a","b","Continue.","b"]`:     {Messages: []sdk.Message{a, b, b}, Continue: true},
	} {
		m := ready(t, vLLM, saying("Conversation roles must alternate user/assistant/user/assistant/..."), events(finished))
		require.NoError(t, m.ask(t, sdk.Request{Chat: &chat}).err, want)
		require.Len(t, m.bodies[0].Get("messages").Array(), len(chat.Messages), "it is first sent as it came")
		require.Equal(t, want, m.bodies[1].Get("messages.#.content").Raw)
	}
	m := ready(t, vLLM, saying("No user query found in messages."))
	require.Error(t, m.ask(t, sdk.Request{Chat: &sdk.Chat{Messages: []sdk.Message{b, b, a, a}}}).err)
	require.Len(t, m.bodies, 2)
}
