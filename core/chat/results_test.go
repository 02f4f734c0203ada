package chat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestPairResults(t *testing.T) {
	calls := func(ids ...string) sdk.Message {
		m := sdk.Message{Role: roleAssistant}
		for _, id := range ids {
			m.Calls = append(m.Calls, sdk.Call{ID: id, Name: "f"})
		}
		return m
	}
	result := func(id, text string) sdk.Message {
		return sdk.Message{Role: roleTool, CallID: id, Content: []sdk.Part{{Text: text}}}
	}
	const late = "user:[Result of an earlier call to a tool]\n\n"
	user, reply := say(roleUser, "Wait."), say(roleAssistant, "Done.")
	for name, test := range map[string]struct {
		messages []sdk.Message
		want     string
	}{
		"out of order":   {[]sdk.Message{calls("a", "b"), result("b", "2"), result("a", "1")}, "assistant(a)(b):|tool a:1|tool b:2"},
		"one is missing": {[]sdk.Message{calls("a", "b"), result("b", "2")}, "assistant(a)(b):|tool a:" + noResult + "|tool b:2"},
		"interrupted":    {[]sdk.Message{calls("a"), user}, "assistant(a):|tool a:" + noResult + "|user:Wait."},
		"text between":   {[]sdk.Message{calls("a", "b"), result("a", "1"), user, result("b", "2")}, "assistant(a)(b):|tool a:1|tool b:2|user:Wait."},
		"no call":        {[]sdk.Message{result("a", "1")}, late + "1"},
		"another call's": {[]sdk.Message{calls("a"), result("x", "9"), result("a", "1")}, "assistant(a):|tool a:1|" + late + "9"},
		"after a later reply": {
			[]sdk.Message{calls("a"), user, reply, result("a", "1")},
			"assistant(a):|tool a:" + noResult + "|user:Wait.|assistant:Done.|" + late + "1",
		},
		"a reply in pieces": {
			[]sdk.Message{calls("a"), calls("b"), reply, result("b", "2"), result("a", "1")}, "assistant(a)(b):Done.|tool a:1|tool b:2",
		},
		"an abandoned call stays apart": {
			[]sdk.Message{calls("a"), reply, calls("b"), result("b", "2")}, "assistant(a):|tool a:" + noResult + "|assistant:Done.|assistant(b):|tool b:2",
		},
		"two for one call": {[]sdk.Message{calls("a"), result("a", "1"), result("a", "2")}, "assistant(a):|tool a:1\n\n2"},
		"one id for all":   {[]sdk.Message{calls("a", "a"), result("a", "1"), result("a", "2")}, "assistant(a)(a):|tool a:1|tool a:2"},
		"no ids":           {[]sdk.Message{calls("a", ""), result("", "1"), result("x", "2")}, "assistant(a)():|tool a:1|tool:2"},
		"ids used again": {
			[]sdk.Message{calls("a"), result("a", "1"), calls("a"), result("a", "2")}, "assistant(a):|tool a:1|assistant(a):|tool a:2",
		},
	} {
		var got []string
		for _, m := range PairResults(test.messages, false) {
			text := strings.TrimSpace(m.Role + " " + m.CallID)
			for _, c := range m.Calls {
				text += "(" + c.ID + ")"
			}
			got = append(got, text+":"+show(m.Content))
		}
		require.Equal(t, test.want, strings.Join(got, "|"), name)
	}
}
