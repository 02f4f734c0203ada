package engine

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// A layer of this has 4 MB of experts, and takes 4 MB for a whole context.
const sparseConfig = `{"architectures": ["Qwen3MoeForCausalLM"], "vocab_size": 16, "hidden_size": 128, "intermediate_size": 128,
	"num_hidden_layers": 4, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 128, "max_position_embeddings": 8192,
	"moe_intermediate_size": 128, "num_experts": 40, "num_experts_per_tok": 1}`

func sourceOf(t *testing.T, config string) source {
	c, err := checkpoint.Open(testmodel.Temp(t, []byte(config), testmodel.Options{}))
	require.NoError(t, err)
	weights, err := c.Weights()
	require.NoError(t, err)
	t.Cleanup(func() { weights.Close() })
	return source{Checkpoint: c, weights: weights}
}

// arranged plans the sources on GPUs with the given free memory, in MB.
func arranged(t *testing.T, spec sdk.ModelSpec, sources []source, budgets ...int64) (*arrangement, error) {
	a, err := newArrangement(sources, 16)
	require.NoError(t, err)
	for i, budget := range budgets {
		a.addCard(i, driver.Card{Processors: 2}, cuda.Headroom+budget<<20)
	}
	if err = a.arrange(spec); err == nil {
		for ordinal, bytes := range a.bytes(a.sizes) {
			require.LessOrEqual(t, bytes, budgets[ordinal]<<20)
		}
	}
	return a, err
}

func TestExpertsMakeRoomForAContext(t *testing.T) {
	sources, seen, shortened := []source{sourceOf(t, sparseConfig)}, map[int]bool{}, false
	for budget := int64(100); ; budget-- {
		a, err := arranged(t, sdk.ModelSpec{}, sources, budget)
		if err != nil {
			require.ErrorContains(t, err, "out of memory")
			break
		}
		require.GreaterOrEqual(t, a.sizes.Context, minUsefulContext)
		onCPU := len(a.placements[0].OnCPU)
		if seen[onCPU] = true; onCPU > 0 && a.sizes.Context < 8192 {
			require.True(t, seen[4], "the context is cut only once every expert has left")
			shortened = true
		}
	}
	require.Len(t, seen, 5)
	require.True(t, shortened)
}

// fourBits stands for a checkpoint of which only the sizes are read.
type fourBits struct{ cpu.Checkpoint }

func (fourBits) HasHead() bool { return true }

func (fourBits) Matrix(l model.Linear) (checkpoint.Matrix, error) {
	m := checkpoint.Matrix{In: l.In, Out: l.Out, Data: io.NewSectionReader(nil, 0, int64(l.In*l.Out/2))}
	if !l.Plain {
		m.Quantized = &exl3.Layer{Rate: exl3.Bits(4)}
	}
	return m, nil
}

func TestLargeModelsGetAUsefulContextOn24GB(t *testing.T) {
	const free = 23500 << 20
	for name, c := range map[string]struct {
		config            string
		context, parallel int
		expertsOnCPU      bool
	}{
		"Qwen3.5-27B": {`{"model_type": "qwen3_5_text", "hidden_size": 5120, "intermediate_size": 17408, "num_hidden_layers": 64,
			"num_attention_heads": 24, "linear_num_value_heads": 48}`, 32768, 4, false},
		"Qwen3.5-35B-A3B": {`{"model_type": "qwen3_5_moe_text", "num_hidden_layers": 40, "num_experts": 256}`, 32768, 4, false},
		"Gemma 4 31B": {`{"model_type": "gemma4_text", "hidden_size": 5376, "intermediate_size": 21504, "num_hidden_layers": 60,
			"num_attention_heads": 32, "num_key_value_heads": 16, "num_global_key_value_heads": 4, "attention_k_eq_v": true,
			"sliding_window": 1024, "hidden_size_per_layer_input": 0}`, 32768, 2, false},
		"gpt-oss-120b": {`{"model_type": "gpt_oss", "num_hidden_layers": 36, "num_local_experts": 128}`, 32768, 4, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, hf.ConfigFile), []byte(c.config), 0o644))
			described, err := checkpoint.Open(dir)
			require.NoError(t, err)
			inventory, err := cuda.NewInventory(described.Model, fourBits{})
			require.NoError(t, err)
			a := &arrangement{sources: []source{{Checkpoint: described}}, inventories: []*cuda.Inventory{inventory}, needs: []kv.Needs{cuda.Needs(described.Model, 16)}}
			a.addCard(0, driver.Card{Processors: 82}, free)
			require.NoError(t, a.arrange(sdk.ModelSpec{}))
			t.Logf("%+v in %d MB, of which %d are the cache; experts on the CPU: %d layers", a.sizes, a.bytes(a.sizes)[0]>>20, kv.Bytes(a.plans(a.sizes))>>20, len(a.placements[0].OnCPU))
			require.LessOrEqual(t, a.bytes(a.sizes)[0], int64(free-cuda.Headroom))
			require.Equal(t, []int{c.context, c.parallel}, []int{a.sizes.Context, a.sizes.Parallel})
			require.Equal(t, c.expertsOnCPU, len(a.placements[0].OnCPU) > 0)
		})
	}
}

func TestACacheThatIsSetIsNotCut(t *testing.T) {
	sources := []source{sourceOf(t, sparseConfig)}
	a, err := arranged(t, sdk.ModelSpec{KVTokens: 36000}, sources, 100)
	require.NoError(t, err)
	require.Equal(t, 36000, a.sizes.KVTokens)
	require.NotEmpty(t, a.placements[0].OnCPU)
	_, err = arranged(t, sdk.ModelSpec{KVTokens: 100000}, sources, 100)
	require.ErrorContains(t, err, "a KV cache of 100000 tokens needs")
	_, err = arranged(t, sdk.ModelSpec{}, sources, 1, 2)
	require.Regexp(t, `the weights need \d+ MB, and 3 MB are free`, err)
}

func TestADraftModelIsWholeOnTheRoomiestCard(t *testing.T) {
	a, err := arranged(t, sdk.ModelSpec{}, []source{sourceOf(t, sparseConfig), sourceOf(t, tinyConfig)}, 80, 100)
	require.NoError(t, err)
	require.Len(t, a.placements[0].Stages, 2)
	require.Equal(t, []cuda.Stage{{Ordinal: 1, End: 1}}, a.placements[1].Stages)
}

func TestInspectCountsExpertsWhereTheyWillBe(t *testing.T) {
	cudatest.Driver(t)
	spec := sdk.ModelSpec{Source: sdk.Source{Path: sourceOf(t, sparseConfig).Dir}, Devices: []string{"cuda:0"}, KVTokens: 8192}
	on := func(card string) (ram, vram int64) {
		cudatest.Faults(t, card)
		info, err := inspect(t.Context(), spec)
		require.NoError(t, err)
		return info.RAM.Or(0), info.VRAM.Or(0)
	}
	ram, vram := on("")
	moreRAM, lessVRAM := on("memory 310000000")
	require.LessOrEqual(t, lessVRAM, int64(310000000-cuda.Headroom))
	require.Greater(t, moreRAM-ram, int64(3<<20))
	require.InEpsilon(t, vram-lessVRAM, moreRAM-ram, 0.1)
}
