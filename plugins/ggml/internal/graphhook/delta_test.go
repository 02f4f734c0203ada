package graphhook

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDeltaRuleAgreesWithGGML(t *testing.T) {
	requireHook(t)
	for _, c := range []struct{ size, tokens, kept int }{{8, 1, 1}, {40, 2, 4}, {128, 4, 4}, {128, 9, 1}} {
		w := newWorkspace()
		node := w.deltaNode(c.size, c.tokens, c.kept)
		w.allocate(node, ggml.bufferType(w.device))
		want := w.run(node)
		require.True(t, w.hook.claimDelta(node))
		require.InDeltaSlice(t, want, w.run(node), 1e-5, "%+v", c)
		w.free()
	}
}

func TestOtherDeltaRulesAreLeftAlone(t *testing.T) {
	requireHook(t)
	w := newWorkspace()
	defer w.free()
	odd, gated := w.deltaNode(12, 2, 1), w.deltaNode(16, 2, 1)
	gated.sources[deltaGates] = gated.sources[deltaValues]
	require.False(t, w.hook.claimDelta(odd))
	require.False(t, w.hook.claimDelta(gated), "Kimi has a gate for each channel")
}
