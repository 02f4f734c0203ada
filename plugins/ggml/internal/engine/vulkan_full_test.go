//go:build full

package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

// These models need shaders of their own, which take minutes to compile.
func TestVulkanRollsBackToCheckpoints(t *testing.T) {
	for name, file := range map[string]func(testing.TB) string{"window": testmodel.Gemma3, "recurrent": testmodel.Mamba} {
		t.Run(name, func(t *testing.T) {
			log, spec := onVulkan(t), vulkanSpec(file(t), sdk.Values{"batch": 32})
			spec.Context, spec.KVTokens, spec.Parallel = 600, 600, 1
			m, prompt := newChecker(t, spec), tokens(1, 112)
			require.Positive(t, log.held("KV")+log.held("RS"))
			m.ask(prompt, 2)
			m.ask(tokens(7, 592), 1) // This evicts the first prompt from the KV cache.
			_, usage := m.ask(slices.Concat(prompt[:100], tokens(2, 12)), 2)
			require.Equal(t, []any{sdk.TierRAM, 96}, []any{usage.Tier, usage.Cached.Or(0)})
		})
	}
}

func TestVulkanRollsBackDrafts(t *testing.T) {
	log, path := onVulkan(t), testmodel.Architecture(t, "qwen35-dense")
	spec := openRequest(t, vulkanSpec(path, nil)).Model
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	// The copies take as much as the states do.
	require.InDelta(t, log.held("model")+log.held("KV")+log.held("compute")+2*log.held("RS"), b.Info().VRAM.Or(0), 4*loggedTo)

	devices, err := chooseGPUs(spec, options{})
	require.NoError(t, err)
	for _, depth := range []int{0, 3} {
		at := placement{gpus: devices, layers: []int{len(sourceOf(t, path).Sizes.Layers) + 1}, rollback: offload.Rollback{Depth: depth, OnDevice: true}}
		newRollbackRig(t, path, addOns{}, at, 0.01).run(8)
	}
}

func TestVulkanGivesTheCPUsDrafts(t *testing.T) {
	for _, c := range []headCase{{"qwen35-dense", testmodel.MTPInside}, {"llama-dense", testmodel.EAGLE3}, {"llama-dense", testmodel.DFlash}} {
		t.Run(c.String(), func(t *testing.T) {
			onVulkan(t)
			requireDraftsAsOnCPU(t, c.spec(t), vulkanDevice, nil)
		})
	}
}
