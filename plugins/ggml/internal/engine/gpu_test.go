package engine

import (
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

const mb, plenty = 1 << 20, 8 << 30

var bothGPUs = []string{"cuda:0", "cuda:1"}

func gpuSpec(path string, options sdk.Values) sdk.ModelSpec {
	return sdk.ModelSpec{Source: sdk.Source{Path: path}, Devices: bothGPUs, Context: 1024, KVTokens: 1024, Options: options}
}

func expected(t *testing.T, spec sdk.ModelSpec) int64 {
	info, err := Plugin().Inspect(t.Context(), spec)
	require.NoError(t, err)
	return info.VRAM.Or(-1)
}

func TestLayersOnTwoGPUsGiveTheCPUsLogits(t *testing.T) {
	const first, second = "CUDA0 (test device)", "CUDA1 (test device)"
	for name, c := range map[string]struct {
		file    func(testing.TB) string
		options sdk.Values
		device  string
	}{
		"the first has room": {testmodel.Mamba, nil, first},
		"split":              {testmodel.Gemma3, sdk.Values{"tensor_split": "1, 2"}, first + ", " + second},
		"all on another":     {testmodel.Gemma3, sdk.Values{"tensor_split": "0,1", "flash_attention": false}, second},
	} {
		t.Run(name, func(t *testing.T) {
			gpu, spec := testmodel.GPUs(t, plenty, plenty), gpuSpec(c.file(t), c.options)
			m := newChecker(t, spec)
			info, before := m.backend.Info(), []int32{gpu.Graphs(0), gpu.Graphs(1)}
			require.Equal(t, c.device, info.Device)
			require.InDelta(t, gpu.Used(0)+gpu.Used(1), info.VRAM.Or(-1), 0.1*mb)
			m.ask(tokens(1, 600), 3)
			for device := range int32(2) {
				require.Equal(t, gpu.Used(device) > 0, gpu.Graphs(device) > before[device])
			}
			stats, err := m.backend.(sdk.StatsReporter).Stats(t.Context())
			require.NoError(t, err)
			require.Equal(t, gpu.Used(0)+gpu.Used(1), stats.VRAMTotal.Or(0)-stats.VRAMFree.Or(0))
		})
	}
}

func TestExpertsLeaveAFullGPUFirst(t *testing.T) {
	const expertsOfALayer = 3 * 100 * 128 * 64 * 4
	spec, used := gpuSpec(testmodel.Experts(t, 2, 100), nil), map[string]int64{}
	for name, short := range map[string]int64{"": 0, ", with the experts of 1 layers on the CPU": 1000} {
		t.Run(name, func(t *testing.T) {
			gpu := testmodel.GPUs(t, expected(t, spec)+100-short, 0)
			b, err := openSpec(t, spec)
			require.NoError(t, err)
			require.Equal(t, "CUDA0 (test device)"+name, b.Info().Device)
			used[name] = gpu.Used(0)
		})
	}
	require.InEpsilon(t, expertsOfALayer, used[""]-used[", with the experts of 1 layers on the CPU"], 0.2)
}

// The margin is for what CUDA takes besides, so libllama's buffers must fit without it.
func TestThePlanCoversARealModel(t *testing.T) {
	for name, c := range map[string]struct {
		options sdk.Values
		free    [2]int64
		device  string
	}{
		"roomy":     {nil, [2]int64{2000, 0}, `^CUDA0 \(test device\)$`},
		"tight":     {nil, [2]int64{330, 0}, `^CUDA0 .* with \d+ of 31 layers`},
		"two":       {nil, [2]int64{250, 300}, `^CUDA0 .*, CUDA1 \(test device\)$`},
		"unfused":   {sdk.Values{"flash_attention": false}, [2]int64{500, 0}, "of 31 layers"},
		"quantized": {sdk.Values{"kv_type": "q4"}, [2]int64{360, 0}, `^CUDA0 \(test device\)$`},
	} {
		t.Run(name, func(t *testing.T) {
			gpu := testmodel.GPUs(t, offload.Margin+c.free[0]*mb, offload.Margin+c.free[1]*mb)
			b, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: testmodel.Real(t, "Q8_0")}, Devices: bothGPUs, Options: c.options})
			require.NoError(t, err)
			require.Regexp(t, c.device, b.Info().Device)
			require.Equal(t, 8192, b.Info().Context)
			require.LessOrEqual(t, gpu.Used(0), c.free[0]*mb)
			require.LessOrEqual(t, gpu.Used(1), c.free[1]*mb)
			require.Greater(t, gpu.Used(0), c.free[0]*mb/3)
		})
	}
}

func TestTheSplitOutlivesACollection(t *testing.T) {
	gpu, spec := testmodel.GPUs(t, plenty, plenty), gpuSpec(testmodel.Real(t, "Q8_0"), sdk.Values{"tensor_split": "1,9"})
	loading, loaded := context.WithCancel(t.Context())
	defer loaded()
	go func() {
		// Memory that the collector takes from libllama comes back as zeros, which mean an even split.
		for size := llama.MaxDevices(); loading.Err() == nil; runtime.GC() {
			for range 10000 {
				runtime.KeepAlive(make([]float32, size))
			}
		}
	}()
	_, err := openSpec(t, spec)
	require.NoError(t, err)
	require.Less(t, 3*gpu.Used(0), gpu.Used(1))
}

func TestADraftGoesWhereThereIsMostRoom(t *testing.T) {
	gpu, spec := testmodel.GPUs(t, plenty, 2*plenty), gpuSpec(testmodel.Gemma3(t), nil)
	spec.Draft.Source = spec.Source
	_, usage := newChecker(t, spec).ask(tokens(1, 20), 20)
	require.Positive(t, usage.Drafted)
	require.Equal(t, gpu.Used(0), gpu.Used(1))
}

func TestAStepWaitsForTheDevice(t *testing.T) {
	gpu, path := testmodel.GPUs(t, plenty, 0), testmodel.Gemma3(t)
	header, err := checkpoint.Inspect(sdk.Source{Path: path})
	require.NoError(t, err)
	at := placement{gpus: gpus{llama.GGMLBackendDeviceByName("CUDA0")}, layers: []int{len(header.Sizes.Layers) + 1}}
	m, err := loadModel(sourceOf(t, path), addOns{}, at, native.Sizes{Context: 256, Parallel: 1, KVTokens: 256}, options{Threads: 1})
	require.NoError(t, err)
	defer m.free()
	before := gpu.Graphs(0)
	_, err = m.Step([]sched.Span{{Tokens: tokens(1, 50)}})
	require.NoError(t, err)
	require.Greater(t, gpu.Graphs(0), before)
	require.Zero(t, gpu.Pending(), "no logits were asked for, so nothing else waits")
	require.Nil(t, m.hook)
}

func TestAGPUThatWillNotDo(t *testing.T) {
	testmodel.GPUs(t, mb/10, mb/10)
	path := testmodel.Experts(t, 2, 16)
	for want, c := range map[string]struct {
		devices []string
		options sdk.Values
		kind    sdk.ErrorKind
	}{
		`out of memory on CUDA0 .* not one layer fits`:           {bothGPUs, nil, sdk.Unavailable},
		`cannot load it: out of memory, so lower .*\(cudaMalloc`: {bothGPUs, sdk.Values{"gpu_layers": 99}, sdk.Unavailable},
		`no context .* out of memory, so lower .*\(cudaMalloc`:   {bothGPUs[:1], sdk.Values{"gpu_layers": 1}, sdk.Unavailable},
		`no device "cuda:63"; this runtime has .*cuda:1, .*cpu`:  {[]string{"cuda:63"}, nil, sdk.Invalid},
		`names "cuda:0" twice`:                                   {slices.Repeat(bothGPUs, 2), nil, sdk.Invalid},
		`"cpu" must be alone`:                                    {[]string{"cuda:0", "cpu"}, nil, sdk.Invalid},
		`has 3 shares for the 2`:                                 {bothGPUs, sdk.Values{"tensor_split": "1,1,1"}, sdk.Invalid},
		`must be numbers .* "NaN"`:                               {bothGPUs, sdk.Values{"tensor_split": "1,NaN"}, sdk.Invalid},
		`gives no device a share`:                                {bothGPUs, sdk.Values{"tensor_split": "0,0"}, sdk.Invalid},
		`disagree on whether to use`:                             {[]string{"cpu"}, sdk.Values{"gpu_layers": 1}, sdk.Invalid},
		`"q8" needs flash attention`:                             {nil, sdk.Values{"kv_type": "q8", "flash_attention": false}, sdk.Invalid},
	} {
		spec := gpuSpec(path, c.options)
		spec.Devices = c.devices
		_, err := openSpec(t, spec)
		require.Regexp(t, want, err)
		require.Equal(t, c.kind, sdk.AsError(err).Kind, want)
	}

	spec := gpuSpec(path, nil)
	spec.Devices = []string{}
	b, err := openSpec(t, spec)
	require.NoError(t, err, "no GPU was asked for")
	require.Contains(t, b.Info().Device, "CPU")
	require.Equal(t, sdk.Some[int64](0), b.Info().VRAM)
	require.Equal(t, "metal:0", deviceName("MTL0"))
}

func TestQuantizedCaches(t *testing.T) {
	path, prompt := testmodel.Llama(t), tokens(1, 100)
	var drift []float64
	var ram []int64
	for _, kvType := range []string{"f16", "q8", "q4"} {
		b, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Options: sdk.Values{"kv_type": kvType}})
		require.NoError(t, err)
		generate(t, b, 1, sdk.Prompt{{Tokens: prompt[:60]}})
		drift, ram = append(drift, farthest(t, path, prompt, generate(t, b, 8, sdk.Prompt{{Tokens: prompt}}))), append(ram, b.Info().RAM.Or(0))
	}
	require.IsIncreasing(t, drift)
	require.Less(t, drift[1], 0.15)
	require.Less(t, drift[2], 1.5)
	require.Less(t, ram[2], ram[1])
}
