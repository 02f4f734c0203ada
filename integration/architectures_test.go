package integration

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestArchitectures has a model for each kind of KV cache or recurrent state. TestEveryArchitecture, in make test-full, has them all.
func TestArchitectures(t *testing.T) {
	t.Parallel()
	for _, name := range []string{
		"llama-dense",    // full
		"gpt-oss-moe",    // windowed
		"mamba2-dense",   // recurrent
		"qwen35-dense",   // hybrid
		"mistral4-moe",   // latent
		"minimax-m3-moe", // sparse
		"gemma4-moe",
		"deepseek4-moe",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, err := startComparison(t, name)
			require.NoError(t, err)
			c.run(t)
		})
	}
}

// ordinaryTokens are ids that every tiny model has, and that none treats specially.
func ordinaryTokens(seed uint64, n int) []int {
	random, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int, n)
	for i := range tokens {
		tokens[i] = 3 + random.IntN(125)
	}
	return tokens
}

// withOtherToken returns a copy with another ordinary token at that position.
func withOtherToken(tokens []int, at int) []int {
	edited := slices.Clone(tokens)
	edited[at] = 3 + (edited[at]+50)%125
	return edited
}

// run exercises every feature of the cache on the model.
func (c *comparison) run(t *testing.T) {
	// The prompt is longer than a batch, a sliding window, a compressed block and the span of sparse attention.
	long := ordinaryTokens(1, 330)
	c.calibrate(t, long)
	home, settings := newCacheHome(t, nil), []string{"context=512", "kv_tokens=512", "cache.disk=1GB"}
	c.serve(t, home, "context=512")
	c.ask(t, "short", ordinaryTokens(2, 5))
	c.askTogether(t)

	// This pool has room for one long conversation.
	c.ours.stop()
	c.serve(t, home, settings...)
	reply := c.ask(t, "long", long)
	require.Zero(t, reply.cached)
	reply = c.extend(t, "extended", reply, "live")

	late := len(reply.prompt) - 5
	reply = c.ask(t, "edited near its end", withOtherToken(reply.prompt, late))
	require.InDelta(t, late-16, reply.cached, 16, "tokens reused before an edit at %d", late)
	reply = c.ask(t, "edited in its middle", withOtherToken(reply.prompt, 150))
	require.LessOrEqual(t, reply.cached, 150)

	c.ours.ok(t, "/completion", object{"prompt": ordinaryTokens(3, 505), "n_predict": 1})
	reply = c.extend(t, "restored from RAM", reply, "ram")

	c.ours.stop()
	c.serve(t, home, settings...)
	reply = c.extend(t, "restored from disk", reply, "disk")
	c.ask(t, "edited behind what was restored", withOtherToken(reply.prompt, len(reply.prompt)-40))
	t.Logf("the log probabilities differ by at most %.4f", c.worst)
}

// extend continues a reply. All of it must come from that cache tier, except its last token, which was never computed.
func (c *comparison) extend(t *testing.T, what string, from tinyReply, tier string) tinyReply {
	reply := c.ask(t, what, slices.Concat(from.prompt, from.tokens, ordinaryTokens(4, 19)))
	require.Equal(t, tier, reply.tier, what)
	require.Equal(t, len(from.prompt)+len(from.tokens)-1, reply.cached, what)
	return reply
}

func (c *comparison) askTogether(t *testing.T) {
	// The first two prompts diverge after a checkpoint, so the prefix is reused even if one arrives late.
	shared := ordinaryTokens(5, 101)
	replies := c.askMany(t, "concurrent", 1,
		slices.Concat(shared, ordinaryTokens(6, 14)), slices.Concat(shared, ordinaryTokens(7, 9)), ordinaryTokens(8, 70), ordinaryTokens(9, 3))
	require.Greater(t, replies[0].cached+replies[1].cached, len(shared)/2, "one of the two reuses the other's prefix")

	replies = c.askMany(t, "several choices", 3, ordinaryTokens(10, 67))
	require.NotEqual(t, replies[0].tokens, replies[1].tokens)
	require.Greater(t, replies[0].cached+replies[1].cached+replies[2].cached, 67, "the choices share their prompt")
}
