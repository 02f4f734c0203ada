package engine

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/home"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

var optionSchema = sdk.Schema{
	native.ThreadsOption,
	{
		Name: "runtime", Type: sdk.TypePath, Choices: []string{"prebuilt", "debian"},
		Doc: "A folder with llama.cpp's libraries, or where to install them from. Default: TACHO_GGML_RUNTIME, or the first that works.",
	},
	{
		Name: "gpu_layers", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "How many layers go on the GPUs, the output counting as one. Default: as many as fit.",
	},
	{Name: "tensor_split", Type: sdk.TypeString, Doc: "Each GPU's share of those layers, such as \"3,1\". Default: each is filled in turn."},
	{
		Name: "cpu_experts", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "How many layers, from the first, keep their experts on the CPU. Default: as few as let the rest fit.",
	},
	{Name: "kv_type", Type: sdk.TypeString, Choices: []string{"f16", "q8", "q4"}, Doc: "The KV cache's numbers: 16 bits, 8 or 4. Default f16."},
	{Name: "flash_attention", Type: sdk.TypeBool, Doc: "Default: on where the device supports it."},
	{Name: "stock_kernels", Type: sdk.TypeBool, Doc: "Keeps all of llama.cpp's CPU kernels, in place of Tacho's faster ones. Default false."},
	{
		Name: "projector", Type: sdk.TypeSource, Choices: []string{noProjector},
		Doc: "The mmproj file that lets the model read images, or none. Default: that of the model's repository or folder.",
	},
	{Name: "adapters", Type: sdk.TypeSource, List: true, Doc: "LoRA adapters for requests to choose from: GGUF files or PEFT folders."},
}

type options struct {
	Threads        int      `json:"threads"`
	Runtime        string   `json:"runtime"`
	GPULayers      *int     `json:"gpu_layers"`
	TensorSplit    string   `json:"tensor_split"`
	CPUExperts     *int     `json:"cpu_experts"`
	KVType         string   `json:"kv_type"`
	FlashAttention *bool    `json:"flash_attention"`
	StockKernels   bool     `json:"stock_kernels"`
	Projector      string   `json:"projector"`
	Adapters       []string `json:"adapters"`
	// split is TensorSplit as numbers.
	split []float64
}

type kvType struct {
	ggml llama.GGMLType
	bits float64
}

var kvTypes = map[string]kvType{"f16": {llama.GGMLTypeF16, 16}, "q8": {llama.GGMLTypeQ8_0, 8.5}, "q4": {llama.GGMLTypeQ4_0, 4.5}}

func readOptions(spec sdk.ModelSpec) (options, error) {
	o := options{Runtime: home.Expand(os.Getenv("TACHO_GGML_RUNTIME"))}
	if err := spec.Options.Decode(&o); err != nil {
		return o, err
	}
	if o.TensorSplit != "" {
		for text := range strings.SplitSeq(o.TensorSplit, ",") {
			share, err := strconv.ParseFloat(strings.TrimSpace(text), 32)
			if err != nil || !(share >= 0 && share <= math.MaxFloat32) {
				return o, invalidOption("tensor_split", `must be numbers of 0 or more, such as "3,1", and has %q`, text)
			}
			o.split = append(o.split, share)
		}
	}
	switch {
	case o.split != nil && slices.Max(o.split) == 0:
		return o, invalidOption("tensor_split", "gives no device a share")
	case o.kv().bits < 16 && o.unfused():
		return o, invalidOption("kv_type", "%q needs flash attention, which is turned off", o.KVType)
	case slices.Contains(spec.Devices, "cpu") && len(spec.Devices) > 1:
		return o, sdk.Errorf(sdk.Invalid, `"cpu" must be alone in devices: the layers that no GPU takes go there anyway`)
	case o.needsCPU(spec) && o.needsGPU(spec):
		return o, sdk.Errorf(sdk.Invalid, "devices, gpu_layers and tensor_split disagree on whether to use a GPU")
	}
	return o, nil
}

func invalidOption(name, format string, args ...any) error {
	err := sdk.Errorf(sdk.Invalid, name+" "+format, args...)
	err.Param = name
	return err
}

func (o options) kv() kvType { return kvTypes[cmp.Or(o.KVType, "f16")] }

func (o options) unfused() bool { return o.FlashAttention != nil && !*o.FlashAttention }

func (o options) needsCPU(spec sdk.ModelSpec) bool {
	return slices.Contains(spec.Devices, "cpu") || o.GPULayers != nil && *o.GPULayers == 0
}

// needsGPU reports that the operator asked for one, so that the CPU will not do.
func (o options) needsGPU(spec sdk.ModelSpec) bool {
	return slices.ContainsFunc(spec.Devices, func(name string) bool { return name != "cpu" }) ||
		o.GPULayers != nil && *o.GPULayers > 0 || o.split != nil
}

// request asks for a cache of exactly that many tokens.
func (o options) request(m offload.Model, kvTokens, sequences, batch int) offload.Request {
	r := offload.Request{
		Model: m, KVTokens: kvTokens, LeastKVTokens: kvTokens, Split: o.split,
		Context: offload.Context{Sequences: sequences, Batch: batch, KVBits: o.kv().bits, Unfused: o.unfused()},
	}
	if o.GPULayers != nil {
		r.Layers = sdk.Some(*o.GPULayers)
	}
	if o.CPUExperts != nil {
		r.CPUExperts = sdk.Some(*o.CPUExperts)
	}
	return r
}

// contextParams has what every context shares.
func (o options) contextParams(threads int, onGPU bool) llama.ContextParams {
	params := abi.ContextDefaultParams()
	params.NThreads, params.NThreadsBatch, params.NoPerf = int32(threads), int32(threads), 1
	params.TypeK, params.TypeV = o.kv().ggml, o.kv().ggml
	if o.unfused() {
		params.FlashAttentionType = llama.FlashAttentionTypeDisabled
	} else if o.FlashAttention != nil {
		params.FlashAttentionType = llama.FlashAttentionTypeEnabled
	}
	// The hook would take a GPU's nodes too, and its mere presence makes libllama wait after each part of a graph.
	if !onGPU && !o.StockKernels {
		params.CbEval = graphhook.Callback(threads)
	}
	return params
}
