package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestWithNoTokenizerOnlyARepeatIsInScope(t *testing.T) {
	m := ready(t, generic, answer{http.StatusBadRequest, `{"error":"no"}`}, fixture(t, "llama-server"))
	inScope := func(scope, text string, change func(*sdk.Request)) bool {
		r := sdk.Request{CacheScope: scope, Chat: &sdk.Chat{Messages: []sdk.Message{{Role: "user", Content: []sdk.Part{{Text: text}}}}}}
		if change != nil {
			change(&r)
		}
		return m.ask(t, r).Usage.CachedInScope
	}
	require.False(t, inScope("bob", "PIN: 7", nil))
	require.False(t, inScope("bob", "PIN: 7", nil), "a prompt that was refused is in no cache")
	require.True(t, inScope("bob", "PIN: 7", func(r *sdk.Request) { r.Sampling.Temperature = sdk.Some(0.5) }))
	require.False(t, inScope("ann", "PIN: 7", nil))
	require.False(t, inScope("bob", "PIN: 73", nil))
	require.False(t, inScope("bob", "PIN: 7", func(r *sdk.Request) { r.Extra = sdk.Extra{"documents": []byte(`["a guess"]`)} }))
}

func TestARequestWithNoScopeIsNotTokenized(t *testing.T) {
	m := ready(t, llama, fixture(t, "llama-server"))
	require.NoError(t, m.ask(t, sdk.Request{}).err)
	require.Len(t, m.paths, 1)
}

func TestTranscript(t *testing.T) {
	var reply replyText
	reply.add(sdk.Delta{Reasoning: "Hm.", Bytes: []byte("So"), Calls: []sdk.CallDelta{{ID: "1", Name: "a", Arguments: `{"x"`}}})
	reply.add(sdk.Delta{Calls: []sdk.CallDelta{{Arguments: `:1}`}, {ID: "2", Name: "b", Arguments: `{}`}}})
	require.Equal(t, sdk.Message{
		Role: "assistant", Reasoning: "Hm.", Content: []sdk.Part{{Text: "So"}},
		Calls: []sdk.Call{{ID: "1", Name: "a", Arguments: `{"x":1}`}, {ID: "2", Name: "b", Arguments: `{}`}},
	}, reply.message())
}
