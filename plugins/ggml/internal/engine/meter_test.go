package engine

import (
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/gpuread"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/bandwidth/bandwidthtest"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// The norms of the tiny Llama: two in each block, and the last.
const normBytes = 5 * 64 * 4

func TestReadTimeCountsWhatAStepReads(t *testing.T) {
	dir := t.TempDir()
	bandwidth.CPU().Speed(dir, plenty)
	// open returns the model, and a function that steps it and gives the bytes that were counted.
	open := func(t *testing.T, spec sdk.ModelSpec) (m sched.Model, step func(...sched.Span) float64) {
		native.WrapModel = func(loaded sched.Model) sched.Model { m = loaded; return m }
		defer func() { native.WrapModel = nil }()
		r := openRequest(t, spec)
		r.Dir = dir
		bandwidthtest.Replace(t, dir, 1) // At a byte a second, times are sizes.
		b, err := openWith(t, Plugin(), r)
		require.NoError(t, err)
		require.Equal(t, sdk.Some[int64](1), b.Info().Bandwidth)
		return m, func(spans ...sched.Span) float64 {
			_, err := m.Step(spans)
			require.NoError(t, err)
			return m.(sched.Metered).ReadTime(spans).Seconds()
		}
	}
	of := func(path string, options sdk.Values) sdk.ModelSpec {
		return sdk.ModelSpec{Source: sdk.Source{Path: path}, Options: options}
	}
	span := func(seq sched.Seq, n int) sched.Span { return sched.Span{Seq: seq, Tokens: tokens(1, n), Rows: 1} }

	const weights = 2*(attentionBytes+feedForwardBytes) + outputBytes + normBytes
	for kvType, token := range map[string]int{"f16": 2 * 2 * 64 * 2, "q8": 2 * 2 * 68} {
		t.Run(kvType, func(t *testing.T) {
			m, step := open(t, of(testmodel.Llama(t), sdk.Values{"kv_type": kvType}))
			require.InDelta(t, weights+100*token, step(span(0, 100)), 0.1)
			m.Fork(1, 0, 60)
			require.InDelta(t, weights+(101+3+1)*token, step(span(0, 1), span(1, 3), span(2, 1)), 0.1, "a shared prefix counts once")
		})
	}
	t.Run("experts", func(t *testing.T) {
		_, step := open(t, of(testmodel.Experts(t, 4, 16), nil))
		const rest = 2*(attentionBytes+routerBytes) + outputBytes + normBytes
		require.InDelta(t, rest+2*4*feedForwardBytes+512, step(span(0, 1)), 0.1)
		require.InDelta(t, rest+2*7*feedForwardBytes+3*512, step(span(0, 2)), 0.1)
	})
	t.Run("windows", func(t *testing.T) {
		_, step := open(t, of(testmodel.Gemma3(t), nil))
		before := step(span(0, testmodel.Window))
		require.InDelta(t, 100*2*2*32*2, step(span(0, 100))-before, 0.1, "two of the four layers read more")
	})
	t.Run("states", func(t *testing.T) {
		_, step := open(t, of(testmodel.Mamba(t), nil))
		one := step(span(0, 50))
		require.InDelta(t, 2*4*128*(3+16), step(span(0, 1), span(1, 1))-one, 0.1)
	})
	t.Run("with a head", func(t *testing.T) {
		spec := kindsOfHead[0].spec(t)
		m, step := open(t, spec)
		require.IsType(t, &modelWithHead{}, m)
		spec.Draft.NoMTP = true
		_, plainStep := open(t, spec)
		require.Equal(t, plainStep(span(0, 1)), step(span(0, 1)))
	})
}

func TestASplitModelIsReadAtEachDevicesSpeed(t *testing.T) {
	testmodel.GPUs(t, plenty, plenty)
	devices := gpus{llama.GGMLBackendDeviceByName("CUDA0"), llama.GGMLBackendDeviceByName("CUDA1")}
	const (
		cpu, first, second = 1e3, 1e4, 1e5
		block, active      = attentionBytes + routerBytes + 2*64*4, 4 * feedForwardBytes
		output             = outputBytes + 64*4
	)
	for name, c := range map[string]struct {
		at       placement
		override string
		seconds  float64
	}{
		"two cards":          {placement{layers: []int{1, 2}}, "", (block+active)/first + (block+active+output)/second},
		"a layer on the CPU": {placement{layers: []int{1, 1}}, "", (block+active)/cpu + (block+active)/first + output/second},
		"experts on the CPU": {placement{layers: []int{3, 0}, cpuExperts: 1}, "", active/cpu + (2*block+active+output)/first},
		"overridden":         {placement{layers: []int{3, 0}}, `0\.ffn_.*exps=cpu,attn_[qkvo]=cuda:1`, active/cpu + (2*(block-attentionBytes)+active+output)/first + 2*attentionBytes/second},
		"cached experts":     {placement{layers: []int{3, 0}, cpuExperts: 1, expertCache: mb, partial: "experts"}, "", 0},
	} {
		spec := sdk.ModelSpec{}
		if c.override != "" {
			spec.Options = sdk.Values{"tensor_overrides": []string{c.override}}
		}
		o, err := readOptions(spec)
		require.NoError(t, err)
		c.at.gpus = devices
		meter := (&prepared{options: o, target: sourceOf(t, testmodel.Experts(t, 4, 16))}).meter(c.at, speeds{cpu, []int64{first, second}})
		require.InDelta(t, c.seconds, meter.Time(1, nil).Seconds(), 1e-6, name)
	}
}

func TestAGPUIsMeasuredInTheMemoryThatTheModelWillTake(t *testing.T) {
	gpu, spec := testmodel.GPUs(t, plenty, 0), gpuSpec(testmodel.Llama(t), nil)
	r := openRequest(t, spec)
	open := func(kvTokens int) sdk.Info {
		r.Model.KVTokens = kvTokens
		b, err := Plugin().Open(t.Context(), r)
		require.NoError(t, err)
		require.InDelta(t, gpu.Used(0), b.Info().VRAM.Or(-1), 0.1*mb, "the buffer is gone")
		require.NoError(t, b.Close(t.Context()))
		return b.Info()
	}
	require.False(t, open(1024).Bandwidth.IsSet())
	require.Positive(t, open(1<<19).Bandwidth.Or(0))
	bandwidthtest.Replace(t, r.Dir, 7)
	require.Equal(t, sdk.Some[int64](7), open(1024).Bandwidth)
}

func TestAFullGPUCannotBeMeasured(t *testing.T) {
	gpu := testmodel.GPUs(t, mb, 0)
	_, err := gpuread.Speed(llama.GGMLBackendDeviceByName("CUDA0"), 128*mb)
	require.Regexp(t, "no room for the buffer.*out of memory", withLibraryLog(err))
	require.Zero(t, gpu.Used(0))
}

func TestVulkanIsMeasured(t *testing.T) {
	onVulkan(t)
	speed, err := gpuread.Speed(llama.GGMLBackendDeviceByName("Vulkan0"), 128*mb)
	require.NoError(t, err)
	require.Positive(t, speed)
	t.Logf("%.1f GB/s", float64(speed)/1e9)
}
