// Package engine is the ggml engine: libllama, in process, under the shared scheduler.
package engine

import (
	"context"
	"os"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Plugin describes the engine.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Name: "ggml", Version: "0.1.0",
		Options: optionSchema, Params: sched.Params,
		Inspect: inspect, Open: open,
	}
}

var optionSchema = sdk.Schema{
	native.ThreadsOption,
	{
		Name: "runtime", Type: sdk.TypePath, Choices: []string{"prebuilt", "debian"},
		Doc: "A folder with llama.cpp's libraries, or where to install them from. Default: TACHO_GGML_RUNTIME, or the first that works.",
	},
	{Name: "flash_attention", Type: sdk.TypeBool, Doc: "Default: on where the device supports it."},
	{Name: "stock_kernels", Type: sdk.TypeBool, Doc: "Keeps all of llama.cpp's CPU kernels, in place of Tacho's faster ones. Default false."},
}

type options struct {
	Threads        int    `json:"threads"`
	Runtime        string `json:"runtime"`
	FlashAttention *bool  `json:"flash_attention"`
	StockKernels   bool   `json:"stock_kernels"`
}

func readOptions(values sdk.Values) (options, error) {
	o := options{Runtime: os.Getenv("TACHO_GGML_RUNTIME")}
	return o, values.Decode(&o)
}

func inspect(_ context.Context, spec sdk.ModelSpec) (sdk.Info, error) {
	header, err := checkpoint.Inspect(spec.Source)
	if err != nil {
		return sdk.Info{}, err
	}
	return describe(spec, header, native.WantedSizes(spec, header.TrainedContext)), nil
}

func describe(spec sdk.ModelSpec, header checkpoint.Header, s native.Sizes) sdk.Info {
	info := native.Describe(spec, s)
	info.Files, info.ChatTemplate, info.Vocab.Size = header.Files, header.ChatTemplate, header.VocabSize
	return info
}
