package quantize

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
)

// With that bias, every token goes to the experts 0 and 1.
func TestAnExpertThatCalibrationNeverChoseIsStillCalibrated(t *testing.T) {
	o := options(t, plainModel(t, "glm4-moe", "BF16", object{"num_hidden_layers": 1, "first_k_dense_replace": 0}), 5)
	addTensors(t, o.Source, map[string][]float32{"model.layers.0.mlp.gate.e_score_correction_bias": {9, 9, 0, 0, 0, 0}})
	var log strings.Builder
	require.NoError(t, Run(t.Context(), watch(o, func(line string) { log.WriteString(line) })))
	errorOf := func(matrix string) float64 {
		e, err := strconv.ParseFloat(regexp.MustCompile(`\.experts\.` + matrix + ` bits=5 error=(\S+)`).FindStringSubmatch(log.String())[1], 64)
		require.NoError(t, err)
		return e
	}
	require.InEpsilon(t, errorOf("0.up_proj"), errorOf("5.up_proj"), 0.3)
	require.InEpsilon(t, errorOf("0.down_proj"), errorOf("5.down_proj"), 0.5)
}

func TestRoutingKeepsEachExpertsTokensAndShares(t *testing.T) {
	j, err := plan(options(t, plainModel(t, "qwen3-moe", "BF16", object{"hidden_size": 2, "num_experts": 3}), 4))
	require.NoError(t, err)
	r := newRouting(j.Model.Layers[0].MoE, kernel.Portable)
	rows := []float32{1, 2, 3, 4}
	r.Routed(rows, []float32{0.5, 0, 0.5, 0, 0.75, 0.25})
	copy(rows, []float32{5, 6})
	r.Routed(rows[:2], []float32{2, 0, 1})
	for expert, want := range [][]float32{{0.5, 1, 10, 12}, {2.25, 3}, {0.5, 1, 0.75, 1, 5, 6}} {
		require.Equal(t, want, r.weigh(r.gather(r.assignments[expert]), r.assignments[expert]))
	}
}
