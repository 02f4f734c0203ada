package quantize

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
)

// exllamav3 multiplies a layer's experts together, so they must have the same bits.
func TestASharedExpertGetsExtraBitsBeforeTheRoutedOnes(t *testing.T) {
	c, err := checkpoint.Open(plainModel(t, "qwen35-moe", "BF16", nil))
	require.NoError(t, err)
	bits, _ := allocate(c.Model, 3.4)
	for _, l := range c.Model.Layers {
		require.Equal(t, 4, bits[l.MLP.Up.Name])
		require.NotContains(t, bits, l.MoE.Router.Name)
		for _, e := range l.MoE.Experts {
			require.Equal(t, 3, bits[e.Up.Name])
		}
	}
}

func TestAllocation(t *testing.T) {
	// In blocks of 128 × 128, a layer has 3 for queries, keys and values, 1 for the output, 4 for gate and up, and 2 for down.
	c, err := checkpoint.Open(plainModel(t, "llama", "BF16", object{"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 200}))
	require.NoError(t, err)
	for _, test := range []struct {
		asked, mean float64
		// want has the bits of each layer's four groups.
		want [4][4]int
	}{
		{4, 4, [4][4]int{{4, 4, 4, 4}, {4, 4, 4, 4}, {4, 4, 4, 4}, {4, 4, 4, 4}}},
		{8, 8, [4][4]int{{8, 8, 8, 8}, {8, 8, 8, 8}, {8, 8, 8, 8}, {8, 8, 8, 8}}},
		{1.01, 1, [4][4]int{{1, 1, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1}}},
		{3.25, 3.25, [4][4]int{{4, 4, 3, 3}, {3, 4, 3, 3}, {3, 4, 3, 3}, {4, 4, 3, 3}}},
		{3.5, 3.5, [4][4]int{{4, 4, 4, 3}, {4, 4, 3, 3}, {4, 4, 3, 3}, {4, 4, 3, 3}}},
		{2.75, 2.75, [4][4]int{{3, 3, 3, 3}, {3, 3, 2, 3}, {3, 3, 2, 2}, {3, 3, 3, 3}}},
	} {
		bits, mean := allocate(c.Model, test.asked)
		require.InDelta(t, test.mean, mean, 1e-9, test.asked)
		for layer, want := range test.want {
			for i, g := range groups(c.Model, layer) {
				for _, l := range g.linears {
					require.Equal(t, want[i], bits[l.Name], "%s at %v", l.Name, test.asked)
				}
			}
		}
	}
}
