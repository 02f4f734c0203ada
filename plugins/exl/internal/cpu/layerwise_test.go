package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func TestLayersAloneDoWhatTheModelDoes(t *testing.T) {
	for _, name := range []string{"qwen2", "qwen3-moe", "gemma3"} {
		t.Run(name, func(t *testing.T) {
			r := reference(t, name)
			dir := r.Write(t)
			whole := load(t, dir, Config{})
			tokens := slices.Repeat(r.Tokens, 4) // More than a batch.
			var hidden, want []float32
			for chunk := range slices.Chunk(tokens, batch) {
				step(t, whole, sched.Span{Tokens: chunk, Rows: len(chunk)})
				want = append(want, whole.hidden[:len(chunk)*whole.Hidden]...)
				whole.embed([]sched.Span{{Tokens: chunk}})
				hidden = append(hidden, whole.hidden[:len(chunk)*whole.Hidden]...)
			}

			c, err := checkpoint.Open(dir)
			require.NoError(t, err)
			weights, err := c.Weights()
			require.NoError(t, err)
			defer weights.Close()
			for i, described := range c.Model.Layers {
				layer, err := LoadLayer(t.Context(), c.Model, i, weights, whole.config)
				require.NoError(t, err)
				seen := map[string][]float32{}
				require.NoError(t, layer.Observe(hidden, func(name string, rows []float32) { seen[name] = append(seen[name], rows...) }))
				for _, l := range layer.model.Linears() {
					require.Len(t, seen[l.Name], len(tokens)*l.In, l.Name)
				}
				normed := make([]float32, c.Model.Hidden)
				whole.set.Norm(normed, hidden[len(hidden)-len(normed):], whole.vector(described.MixerNorm), c.Model.NormEpsilon)
				require.Equal(t, normed, seen[described.Attention.Key.Name][len(hidden)-len(normed):])
				require.NoError(t, layer.Advance(hidden))
				layer.Close()
			}
			require.Less(t, distance([][]float32{want}, [][]float32{hidden}), 1e-3)
		})
	}
}
