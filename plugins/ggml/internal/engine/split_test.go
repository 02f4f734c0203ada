package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func TestAStepGivesWhatItsTokensDoOneByOne(t *testing.T) {
	for _, name := range []string{"cogvlm-dense", "plamo2-dense"} {
		t.Run(name, func(t *testing.T) {
			m, err := loadModel(sourceOf(t, testmodel.Architecture(t, name)), addOns{}, placement{},
				native.Sizes{Context: 64, Parallel: 4, KVTokens: 256}, options{Threads: 1})
			require.NoError(t, err)
			defer m.free()
			spans := []sched.Span{
				{Seq: 1, Tokens: []int32{3, 4, 5, 6}, Rows: 2}, {Seq: 2, Tokens: []int32{7, 8, 9}}, {Seq: 3, Tokens: []int32{10}, Rows: 1},
			}
			next := []sched.Span{{Seq: 2, Tokens: []int32{11}, Rows: 1}, {Seq: 3, Tokens: []int32{12, 13}, Rows: 1}}
			compute := func(step ...sched.Span) (logits [][]float32) {
				rows, err := m.Step(step)
				require.NoError(t, err)
				for _, row := range rows {
					logits = append(logits, slices.Clone(row.Logits))
				}
				return logits
			}
			var want [][]float32
			for _, span := range slices.Concat(spans, next) {
				var rows [][]float32
				for _, token := range span.Tokens {
					rows = append(rows, compute(sched.Span{Seq: span.Seq, Tokens: []int32{token}, Rows: 1})...)
				}
				want = append(want, rows[len(rows)-span.Rows:]...)
			}
			for _, span := range spans {
				m.Truncate(span.Seq, 0)
			}
			got := slices.Concat(compute(spans...), compute(next...))
			require.Len(t, got, len(want))
			for i := range want {
				require.InDeltaSlice(t, want[i], got[i], tolerance, "row %d", i)
			}
		})
	}
}
