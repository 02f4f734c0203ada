package engine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

// requireHeadPlanned compares what a head adds to the plan with what it takes of a device.
func requireHeadPlanned(t *testing.T, c headCase) {
	spec := c.spec(t)
	spec.Devices, spec.Context, spec.Parallel = bothGPUs[:1], 8192, 2
	var planned, used [2]int64
	for i, draft := range []sdk.Draft{spec.Draft, {NoMTP: true}} {
		t.Run("", func(t *testing.T) {
			gpu := testmodel.GPUs(t, plenty, 0)
			spec.Draft = draft
			b, _ := openModel(t, spec)
			planned[i], used[i] = expected(t, spec)-offload.Margin, gpu.Used(0)
			require.InDelta(t, used[i], b.Info().VRAM.Or(-1), float64(used[i])/50)
		})
	}
	// The estimates for compute buffers are generous for a tiny model.
	adds, takes := planned[0]-planned[1], used[0]-used[1]
	require.Greater(t, adds, takes-4*mb)
	require.Less(t, adds, takes*3/2+12*mb)
}

func TestAHeadIsInThePlan(t *testing.T) {
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) { requireHeadPlanned(t, c) })
	}
}

func TestAFoundHeadPushesNoLayerOffAGPU(t *testing.T) {
	spec := headCase{"hy_v3-moe", testmodel.MTPInside}.spec(t)
	spec.Devices, spec.Draft.NoMTP, spec.Options = bothGPUs[:1], true, sdk.Values{"micro_batch": 16}
	room := expected(t, spec) + 100
	for name, draft := range map[string]sdk.Draft{"found": {}, "asked for": {MTP: true}} {
		t.Run(name, func(t *testing.T) {
			testmodel.GPUs(t, room, 0)
			warnings := recordWarnings(t)
			spec.Draft, spec.KVTokens = draft, spec.Context*spec.Parallel
			b, m := openModel(t, spec)
			if draft.MTP {
				require.IsType(t, &modelWithHead{}, m)
				require.Contains(t, b.Info().Device, "on the CPU")
			} else {
				require.Equal(t, "CUDA0 (test device)", b.Info().Device)
				require.Regexp(t, noHeadWarning+".*leave the GPU", warnings.String())
			}
		})
	}
}

func TestAFoundHeadTakesLittleOfADefaultContext(t *testing.T) {
	// A chain of three blocks without windows takes nine caches, and this model has one.
	keys := gguf.Metadata{"context_length": uint32(1 << 20), "attention.sliding_window_pattern": []bool{false, true, false, false, false}}
	spec := headCase{"step35", testmodel.MTPInside}.spec(t, testmodel.Change{Keys: keys})
	spec.Devices, spec.Context, spec.Parallel, spec.Options = bothGPUs[:1], 0, 1, sdk.Values{"micro_batch": 16}
	var contexts []int
	for _, draft := range []sdk.Draft{{NoMTP: true}, {}, {MTP: true}} {
		t.Run("", func(t *testing.T) {
			testmodel.GPUs(t, offload.Margin+64*mb, 0)
			warnings := recordWarnings(t)
			spec.Draft = draft
			b, _ := openModel(t, spec)
			contexts = append(contexts, b.Info().Context)
			require.Equal(t, draft == sdk.Draft{}, strings.Contains(warnings.String(), "would leave a context"))
		})
	}
	require.Equal(t, contexts[0], contexts[1])
	require.Less(t, contexts[2], contexts[0]*3/4)
}

func TestAFoundHeadIsDroppedWhenMemoryRunsOut(t *testing.T) {
	spec := headCase{"step35", testmodel.MTPBeside}.spec(t)
	spec.Devices, spec.Options, spec.KVTokens = bothGPUs[:1], sdk.Values{"gpu_layers": 99}, 1024
	var room int64
	t.Run("without", func(t *testing.T) {
		gpu, spec := testmodel.GPUs(t, plenty, 0), spec
		spec.Draft.NoMTP = true
		openModel(t, spec)
		room = gpu.Used(0) * 3 / 2
	})
	testmodel.GPUs(t, room, 0)
	warnings := recordWarnings(t)
	_, m := openModel(t, spec)
	require.IsType(t, &model{}, m)
	require.Regexp(t, noHeadWarning+".*out of memory", warnings.String())
}
