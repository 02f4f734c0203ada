package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/bandwidth/bandwidthtest"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func span(seq sched.Seq, tokens int) sched.Span {
	return sched.Span{Seq: seq, Tokens: make([]int32, tokens), Rows: 1}
}

// secondsOf steps a model, and gives the time that it counts.
func secondsOf(t *testing.T, m sched.Model, spans ...sched.Span) float64 {
	_, err := m.Step(spans)
	require.NoError(t, err)
	return m.(sched.Metered).ReadTime(spans).Seconds()
}

func TestReadTimeCountsWhatAStepReads(t *testing.T) {
	// At a byte a second, times are sizes.
	open := func(family, keys string, options sdk.Values) sched.Model {
		_, _, m := opened(t, sdk.ModelSpec{Source: sdk.Source{Path: tinyModel(t, family, keys, testmodel.Options{})}, Context: 256, Options: options})
		require.Equal(t, sdk.Some[int64](1), m.(*cpu.Model).Meter(1))
		return m
	}
	// The numbers have 16 bits, and the head's rows are padded.
	const attention, mlp, head, token, padding = 2 * 256 * (2*256 + 2*128), 2 * 3 * 256 * 384, 2 * 460 * 256, 512, 2 * 32 * 256

	m := open("Llama", `"model_type": "llama"`, nil)
	first := secondsOf(t, m, span(0, 100))
	require.InDelta(t, 2*(attention+mlp)+head+100*2*token, first, padding)
	m.Fork(1, 0, 2*cpu.PageTokens)
	require.InDelta(t, (1+3+1)*2*token, secondsOf(t, m, span(0, 1), span(1, 3), span(2, 1))-first, 0.1, "a shared prefix counts once")

	m = open("Llama", `"model_type": "llama"`, sdk.Values{"kv_type": "q8"})
	require.InEpsilon(t, 100*token, first-secondsOf(t, m, span(0, 100)), 0.1)

	m = open("Gemma3", `"model_type": "gemma3_text", "sliding_window": 40, "sliding_window_pattern": 2`, nil)
	first = secondsOf(t, m, span(0, 40))
	require.InDelta(t, 100*token, secondsOf(t, m, span(0, 100))-first, 0.1, "one of the two layers reads more")

	m = open("Qwen3_5", deltaNet+`"model_type": "qwen3_5_text", "num_hidden_layers": 1`, nil)
	first = secondsOf(t, m, span(0, 50))
	require.InDelta(t, first, secondsOf(t, m, span(0, 1)), 0.1)
	require.GreaterOrEqual(t, secondsOf(t, m, span(0, 1), span(1, 1))-first, 4*4*32*32.0)

	m = open("Qwen3Moe", `"model_type": "qwen3_moe", "moe_intermediate_size": 384, "num_experts": 8, "num_experts_per_tok": 2`, nil)
	first = secondsOf(t, m, span(0, 1))
	require.InDelta(t, 2*(attention+2*mlp)+head+2*token, first, 3*padding)
	require.InDelta(t, 2*1.5*mlp+2*2*token, secondsOf(t, m, span(0, 2))-first, 0.1)
}

func TestALoadMeasuresOnlyInMemoryThatTheModelWillTake(t *testing.T) {
	for device, needed := range map[string]int64{"cpu": max(512<<20, 4*native.LastLevelCache()), "cuda:0": 512 << 20} {
		t.Run(device, func(t *testing.T) {
			if device != "cpu" {
				cudatest.Driver(t)
			}
			r := request(t, sdk.ModelSpec{Source: tiny(t), Devices: []string{device}})
			open := func(kvTokens int) sdk.Opt[int64] {
				r.Model.KVTokens = kvTokens
				b, err := Plugin().Open(t.Context(), r)
				require.NoError(t, err)
				require.NoError(t, b.Close(t.Context()))
				return b.Info().Bandwidth
			}
			require.False(t, open(256).IsSet())
			found := Diagnose(r)
			require.Regexp(t, `reads its memory at \d|keep the cores busy`, found[len(found)-1].Text)
			require.NoDirExists(t, r.Dir+"/bandwidth")
			for bytes := int64(0); bytes < needed; {
				r.Model.KVTokens += r.Model.KVTokens / 2
				info, err := inspect(t.Context(), r.Model)
				require.NoError(t, err)
				bytes = max(info.RAM.Or(0), info.VRAM.Or(0))
			}
			require.True(t, open(r.Model.KVTokens).IsSet() || device == "cpu", "only the CPU may be too busy")
			bandwidthtest.Replace(t, r.Dir, 7)
			require.Equal(t, sdk.Some[int64](7), open(256))
		})
	}
}

func TestASplitModelIsReadAtEachDevicesSpeed(t *testing.T) {
	cudatest.Driver(t)
	cudatest.Faults(t, "devices 2")
	s := sourceOf(t, sparseConfig)
	inventory, err := cuda.NewInventory(s.Model, s.weights)
	require.NoError(t, err)
	config, err := configure(sdk.ModelSpec{})
	require.NoError(t, err)
	p := cuda.Placement{Stages: []cuda.Stage{{Ordinal: 1, End: 1}, {Ordinal: 0, First: 1, End: 4}}, OnCPU: []int{2}}
	m, err := cuda.Load(t.Context(), inventory, p, config)
	require.NoError(t, err)
	defer m.Close()
	require.NoError(t, m.Reserve(kv.Size{Sequences: 1, Tokens: 256}))
	// bytes gives what is read from the one device that is slow.
	bytes := func(first, second, cpu int64) float64 {
		m.Meter(inventory, p, map[int]int64{1: first, 0: second}, cpu)
		return m.ReadTime([]sched.Span{span(0, 1)}).Seconds()
	}
	const fast, matrix = 1 << 60, 2 * 128 * 128
	require.InEpsilon(t, (4+1+3)*matrix, bytes(1, fast, fast), 0.03, "attention, the router and one expert")
	require.InEpsilon(t, (3*(4+1)+2*3+1)*matrix, bytes(fast, 1, fast), 0.03, "and the head")
	require.InEpsilon(t, 3*matrix, bytes(fast, fast, 1), 0.03)
	require.Zero(t, bytes(1, 1, 0))
}
