package quantize

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func withMTP(t *testing.T, name string) string {
	return plainModel(t, name, "BF16", object{"num_hidden_layers": 1, "mtp_num_hidden_layers": 1})
}

// mtpError is [typicalError] for two MTP heads.
func mtpError(t *testing.T, a, b string) float64 {
	var drafted [2][][]float32
	for i, dir := range []string{a, b} {
		c, err := checkpoint.Open(dir)
		require.NoError(t, err)
		weights, err := c.Weights()
		require.NoError(t, err)
		require.NoError(t, c.Model.MTPError)
		m, err := cpu.Load(t.Context(), c.Model, weights, cpu.Config{Kernels: kernel.Precise(), Threads: native.NewThreads(1, 1), KVBits: 16, Sequences: 1, KVTokens: 64})
		require.NoError(t, err)
		for token := range int32(40) {
			_, err := m.Step([]sched.Span{{Tokens: []int32{7 * token}}})
			require.NoError(t, err)
			drafted[i] = append(drafted[i], testmodel.DraftLogits(t, m, 0, []int32{7*token + 7}))
		}
		m.Close()
		weights.Close()
	}
	var errs []float64
	for i, want := range drafted[0] {
		errs = append(errs, relativeError(want, drafted[1][i]))
	}
	slices.Sort(errs)
	t.Logf("relative error %.3f", errs[len(errs)/2])
	return errs[len(errs)/2]
}

func TestAnMTPHeadGetsFourBits(t *testing.T) {
	for name, matrices := range map[string]int{"qwen35": 8, "qwen35-moe": 8 + 6*3} {
		t.Run(name, func(t *testing.T) {
			o := options(t, withMTP(t, name), 6)
			require.NoError(t, Run(t.Context(), o))
			require.EqualValues(t, 4, gjson.Get(read(t, o.Out, hf.ConfigFile), "quantization_config.mtp_bits").Int())
			var words []int
			for name, tensor := range openShard(t, o.Out).Tensors {
				if strings.HasPrefix(name, "mtp.") && strings.HasSuffix(name, ".trellis") {
					words = append(words, tensor.Shape[2])
				}
			}
			require.Equal(t, slices.Repeat([]int{4 * 16}, matrices), words)
			require.Less(t, mtpError(t, o.Source, o.Out), 0.2)

			// A checkpoint may also have the head as the source does.
			reference.Rewrite(t, o.Out, func(tensors map[string]hf.Tensor) {
				reference.RemoveMTP(tensors)
				for name, tensor := range openShard(t, o.Source).Tensors {
					if strings.HasPrefix(name, "mtp.") {
						tensors[name] = tensor
					}
				}
			})
			require.Less(t, mtpError(t, o.Source, o.Out), 0.1)
		})
	}
}

func TestAFaultyMTPHeadIsCopiedAsItIs(t *testing.T) {
	var log strings.Builder
	o := options(t, withMTP(t, "qwen35"), 6)
	o.Log = hclog.New(&hclog.LoggerOptions{Output: &log})
	addTensors(t, o.Source, map[string][]float32{"mtp.norm.weight": slices.Repeat([]float32{float32(math.Inf(1))}, 72)})
	require.NoError(t, Run(t.Context(), o))
	require.Regexp(t, "no MTP head is quantized.*mtp.norm.weight", log.String())
	require.Contains(t, openShard(t, o.Out).Tensors, "mtp.fc.weight")
	require.NotContains(t, read(t, o.Out, hf.ConfigFile), "mtp_bits")
}
