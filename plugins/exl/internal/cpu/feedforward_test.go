package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/model"
)

// The buffers have room only for the active experts, and a fault must still reach the output.
func TestARouterThatGivesNoNumbersChoosesNoMoreExperts(t *testing.T) {
	routingWeights := make([]float32, 6)
	route(routingWeights, slices.Repeat([]float32{float32(math.NaN())}, len(routingWeights)), &model.MoE{Active: 2, Normalize: true, Scale: 1}, nil, nil)
	chosen := slices.DeleteFunc(routingWeights, func(weight float32) bool { return weight == 0 })
	require.LessOrEqual(t, len(chosen), 2)
	require.True(t, math.IsNaN(float64(chosen[0])))
}
