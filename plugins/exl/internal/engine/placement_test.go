package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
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

// arranged takes each card's room in MB.
func arranged(t *testing.T, spec sdk.ModelSpec, sources []source, rooms ...int64) (*arrangement, error) {
	a, err := newArrangement(sources, 16)
	require.NoError(t, err)
	for i, room := range rooms {
		a.addCard(i, driver.Card{Processors: 2}, cuda.Spare+room<<20)
	}
	if err = a.arrange(spec); err == nil {
		for ordinal, bytes := range a.bytes(a.sizes) {
			require.LessOrEqual(t, bytes, rooms[ordinal]<<20)
		}
	}
	return a, err
}

func TestExpertsMakeRoomForAContext(t *testing.T) {
	sources, seen, shortened := []source{sourceOf(t, sparseConfig)}, map[int]bool{}, false
	for room := int64(100); ; room-- {
		a, err := arranged(t, sdk.ModelSpec{}, sources, room)
		if err != nil {
			require.ErrorContains(t, err, "out of memory")
			break
		}
		require.GreaterOrEqual(t, a.sizes.Context, shortestContext)
		onCPU := len(a.placements[0].OnCPU)
		if seen[onCPU] = true; onCPU > 0 && a.sizes.Context < 8192 {
			require.True(t, seen[4], "the context is cut only once every expert has left")
			shortened = true
		}
	}
	require.Len(t, seen, 5)
	require.True(t, shortened)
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
	require.Len(t, a.placements[0].Shares, 2)
	require.Equal(t, []cuda.Share{{Ordinal: 1, End: 1}}, a.placements[1].Shares)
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
	require.LessOrEqual(t, lessVRAM, int64(310000000-cuda.Spare))
	require.Greater(t, moreRAM-ram, int64(3<<20))
	require.InEpsilon(t, vram-lessVRAM, moreRAM-ram, 0.1)
}
