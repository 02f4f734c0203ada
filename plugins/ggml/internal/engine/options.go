package engine

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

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
	{
		Name: "tensor_overrides", Type: sdk.TypeString, List: true,
		Doc: "Tensors to place by hand, each as a pattern of names and a device, such as \"ffn_(up|down)_exps=cpu\".",
	},
	{
		Name: "expert_cache_mb", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "VRAM for the most used of the experts that are on the CPU. Default 0.",
	},
	{Name: "mlock", Type: sdk.TypeBool, Doc: "Keeps the weights from being paged out. Default false."},
	{Name: "kv_type", Type: sdk.TypeString, Choices: kvTypeNames, Doc: "The KV cache's numbers: 16 bits, 8 or 4. Default f16."},
	{Name: "k_type", Type: sdk.TypeString, Choices: kvTypeNames, Doc: "The same for the keys alone. Default: kv_type."},
	{Name: "v_type", Type: sdk.TypeString, Choices: kvTypeNames, Doc: "The same for the values alone. Default: kv_type."},
	{
		Name: "batch", Type: sdk.TypeInt, Min: sdk.Some[float64](minBatch), Max: sdk.Some[float64](maxBatch),
		Doc: "The most tokens in a step. Default: 2048 on a GPU and 256 on the CPU, or micro_batch if that is more.",
	},
	{
		Name: "micro_batch", Type: sdk.TypeInt, Min: sdk.Some[float64](minBatch), Max: sdk.Some[float64](maxBatch),
		Doc: "How many of a step's tokens are computed at a time. Default: 512 on a GPU and 256 on the CPU, or batch if that is less.",
	},
	{Name: "rope_scaling", Type: sdk.TypeString, Choices: []string{"none", "linear", "yarn"}, Doc: "How positions are scaled for a longer context. Default: the model's."},
	{Name: "rope_scale", Type: sdk.TypeFloat, Min: sdk.Some(0.01), Max: sdk.Some(1e4), Doc: "How many times longer that makes the context. Default: the model's."},
	{
		Name: "rope_original_context", Type: sdk.TypeInt, Min: sdk.Some(1.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "The context that YaRN scales from. Default: the model's.",
	},
	{Name: "rope_freq_base", Type: sdk.TypeFloat, Min: sdk.Some(1.0), Max: sdk.Some(1e15), Doc: "RoPE's base frequency. Default: the model's."},
	{Name: "flash_attention", Type: sdk.TypeBool, Doc: "Default: on where the device supports it."},
	{Name: "stock_kernels", Type: sdk.TypeBool, Doc: "Keeps all of llama.cpp's CPU kernels, in place of Tacho's faster ones. Default false."},
	{
		Name: "projector", Type: sdk.TypeSource, Choices: []string{noProjector},
		Doc: "The mmproj file that lets the model read images, or none. Default: that of the model's repository or folder.",
	},
	{Name: "adapters", Type: sdk.TypeSource, List: true, Doc: "LoRA adapters for requests to choose from: GGUF files or PEFT folders."},
}

type options struct {
	Threads         int      `json:"threads"`
	Runtime         string   `json:"runtime"`
	GPULayers       *int     `json:"gpu_layers"`
	TensorSplit     string   `json:"tensor_split"`
	CPUExperts      *int     `json:"cpu_experts"`
	TensorOverrides []string `json:"tensor_overrides"`
	ExpertCacheMB   int64    `json:"expert_cache_mb"`
	Mlock           bool     `json:"mlock"`
	KVType          string   `json:"kv_type"`
	KType           string   `json:"k_type"`
	VType           string   `json:"v_type"`
	Batch           int      `json:"batch"`
	MicroBatch      int      `json:"micro_batch"`
	FlashAttention  *bool    `json:"flash_attention"`
	StockKernels    bool     `json:"stock_kernels"`
	Projector       string   `json:"projector"`
	Adapters        []string `json:"adapters"`
	rope
	// split is TensorSplit as numbers, and overrides is TensorOverrides as patterns.
	split     []float64
	overrides []override
}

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
	for _, text := range splitOverrides(o.TensorOverrides) {
		parsed, err := parseOverride(text)
		if err != nil {
			return o, err
		}
		o.overrides = append(o.overrides, parsed)
	}
	switch {
	case o.split != nil && slices.Max(o.split) == 0:
		return o, invalidOption("tensor_split", "gives no device a share")
	case o.VType != "" && o.values().bits < 16 && o.noFlashAttention():
		return o, invalidOption("v_type", "%q needs flash attention, which is turned off", o.VType)
	case o.values().bits < 16 && o.noFlashAttention():
		return o, invalidOption("kv_type", "%q needs flash attention, which is turned off", o.KVType)
	case o.Batch > 0 && o.MicroBatch > o.Batch:
		return o, invalidOption("micro_batch", "is %d, and cannot be more than batch, %d", o.MicroBatch, o.Batch)
	case o.Batch > 0 && spec.Parallel > o.Batch:
		return o, invalidOption("batch", "is %d, and must hold a token for each of the %d parallel requests", o.Batch, spec.Parallel)
	case o.Scaling == "none" && o.Scale != 0:
		return o, invalidOption("rope_scale", `does nothing with rope_scaling = "none"`)
	case slices.Contains(spec.Devices, "cpu") && len(spec.Devices) > 1:
		return o, sdk.Errorf(sdk.Invalid, `"cpu" must be alone in devices: the layers that no GPU takes go there anyway`)
	case o.needsCPU(spec) && o.needsGPU(spec):
		return o, sdk.Errorf(sdk.Invalid, "devices, gpu_layers, tensor_split and tensor_overrides disagree on whether to use a GPU")
	}
	return o, nil
}

func invalidOption(name, format string, args ...any) error {
	err := sdk.Errorf(sdk.Invalid, name+" "+format, args...)
	err.Param = name
	return err
}

func (o options) noFlashAttention() bool { return o.FlashAttention != nil && !*o.FlashAttention }

func (o options) needsCPU(spec sdk.ModelSpec) bool {
	return slices.Contains(spec.Devices, "cpu") || o.GPULayers != nil && *o.GPULayers == 0
}

// needsGPU reports whether the config asks for a GPU, which rules out falling back to the CPU.
func (o options) needsGPU(spec sdk.ModelSpec) bool {
	return slices.ContainsFunc(spec.Devices, func(name string) bool { return name != "cpu" }) ||
		o.GPULayers != nil && *o.GPULayers > 0 || o.split != nil ||
		slices.ContainsFunc(o.overrides, func(o override) bool { return o.device != "cpu" })
}
