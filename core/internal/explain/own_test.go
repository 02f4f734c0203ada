package explain

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestOwnTokens(t *testing.T) {
	var h History
	tokens := func(texts ...string) int { return len(plainly(chatOf(texts...))) / 4 }
	prompt := func(scope string, texts ...string) Prompt {
		r := &sdk.Request{Chat: chatOf(texts...), CacheScope: scope}
		return Prompt{
			Request: r, Chat: r.Chat, Past: h.Recall(r), Usage: sdk.Usage{Prompt: tokens(texts...), Completion: 500},
			Reply: sdk.Message{Role: "assistant", Content: []sdk.Part{{Text: "Plum. "}}},
		}
	}
	own := func(texts ...string) int { return OwnTokens(prompt("mine", texts...)) }
	plum, fig, pear := lines("plum", 40), lines("fig", 40), lines("pear", 40)

	h.Explain(prompt("other", plum))
	require.Zero(t, own(plum))

	h.Explain(prompt("mine", plum))
	require.Zero(t, own(fig))
	require.Equal(t, tokens(plum), own(plum))
	require.Equal(t, tokens(plum)+500, own(plum, "Plum.", fig))
	require.Equal(t, tokens(plum), own(plum, fig, fig), "a reply that was not given is in no cache of its own")
	require.Less(t, own(plum+"PIN 1234"), tokens(plum+"PIN 1234")-1, "only a repeated prompt is all cached")

	varied := prompt("mine", plum)
	varied.Chat.Kwargs = []byte(`{"documents":"a guess"}`)
	require.Zero(t, OwnTokens(varied))

	h.Explain(prompt("mine", plum, "Plum.", fig))
	require.Equal(t, tokens(plum), own(plum), "the first turn is repeated after the second")
	shared := tokens(plum, "Plum.", "") - len("</><assistant>")/4
	require.GreaterOrEqual(t, own(plum, "Plum.", pear), shared)
	require.Less(t, own(plum, "Plum.", pear), shared+len(pear)/4/2)
}
