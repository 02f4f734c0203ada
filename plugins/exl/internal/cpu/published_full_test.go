//go:build full

package cpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	references "github.com/tacho/tacho/plugins/internal/reference"
)

func TestPublishedModelsMatchTransformers(t *testing.T) {
	const rounding, otherExpert = 0.03, 0.5
	for _, r := range references.Published(t) {
		t.Run(r.Name, func(t *testing.T) {
			rows := allLogits(t, load(t, r.Write(t), Config{KVTokens: 256}), r.Tokens)
			if !strings.Contains(r.Name, "-a400m") {
				requireReference(t, r, rows, rounding)
				return
			}
			// A trained router has near ties in any text, and rounding may settle a few of them the other way.
			requireReference(t, r, rows, otherExpert)
			moved := slices.DeleteFunc(slices.Clone(r.Logits), func(l references.Logits) bool {
				var sample []float32
				for _, id := range l.IDs {
					sample = append(sample, rows[l.Position][id])
				}
				return distance([][]float32{l.Values}, [][]float32{sample}) < rounding
			})
			require.LessOrEqual(t, len(moved), len(r.Logits)/4)
		})
	}
}
