package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// recorder is an Observer that keeps its inputs. The experts' rows are under the empty name.
type recorder struct {
	inputs         map[string][]float32
	routingWeights []float32
}

func (w *recorder) Input(name string, rows []float32) {
	w.inputs[name] = append(w.inputs[name], rows...)
}

func (w *recorder) Routed(rows, routingWeights []float32) {
	w.Input("", rows)
	w.routingWeights = append(w.routingWeights, routingWeights...)
}

func TestLayersAloneDoWhatTheModelDoes(t *testing.T) {
	for _, name := range []string{"qwen2", "qwen35-moe", "gemma4-moe", "gemma4-per-layer", "gpt-oss-mxfp4"} {
		t.Run(name, func(t *testing.T) {
			r := reference(t, name)
			dir := r.Write(t)
			whole := load(t, dir, Config{})
			s := &Sequence{Tokens: slices.Repeat(r.Tokens, batch/len(r.Tokens)+1)} // More than a batch.
			var want []float32
			for chunk := range slices.Chunk(s.Tokens, batch) {
				step(t, whole, sched.Span{Tokens: chunk, Rows: len(chunk)})
				want = append(want, whole.hidden[:len(chunk)*whole.Hidden]...)
				whole.embed([]sched.Span{{Tokens: chunk}})
				s.Hidden = append(s.Hidden, whole.hidden[:len(chunk)*whole.Hidden]...)
			}

			c, err := checkpoint.Open(dir)
			require.NoError(t, err)
			weights, err := c.Weights()
			require.NoError(t, err)
			defer weights.Close()
			for i, described := range c.Model.Layers {
				layer, err := LoadLayer(t.Context(), c.Model, i, weights, whole.config)
				require.NoError(t, err)
				seen := &recorder{inputs: map[string][]float32{}}
				require.NoError(t, layer.Observe(s, seen))
				normed, first := make([]float32, whole.Hidden), described.Linears()[0]
				whole.set.Norm(normed, s.Hidden[len(s.Hidden)-len(normed):], whole.vector(described.MixerNorm), whole.NormEpsilon)
				require.Equal(t, normed, seen.inputs[first.Name][len(s.Hidden)-len(normed):])
				if moe := described.MoE; moe != nil {
					require.Len(t, seen.inputs[""], len(s.Hidden))
					require.Len(t, seen.routingWeights, len(s.Tokens)*len(moe.Experts))
					require.Len(t, slices.DeleteFunc(seen.routingWeights, func(weight float32) bool { return weight == 0 }), len(s.Tokens)*moe.Active)
				}
				described.MoE, described.PerLayer = nil, nil
				for _, l := range described.Linears() {
					require.Len(t, seen.inputs[l.Name], len(s.Tokens)*l.In, l.Name)
				}
				if mlp := described.MLP; mlp != nil {
					require.InDeltaSlice(t, seen.inputs[mlp.Down.Name], layer.Activate(*mlp, seen.inputs[mlp.Gate.Name]), 1e-4)
				}
				require.NoError(t, layer.Advance(s))
				layer.Close()
			}
			require.Less(t, distance([][]float32{want}, [][]float32{s.Hidden}), 1e-3)
		})
	}
}
