package engine

import (
	"os"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

var optionSchema = sdk.Schema{
	native.ThreadsOption,
	{
		Name: "runtime", Type: sdk.TypePath, Choices: []string{"prebuilt", "debian"},
		Doc: "A folder with llama.cpp's libraries, or where to install them from. Default: TACHO_GGML_RUNTIME, or the first that works.",
	},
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
	FlashAttention *bool    `json:"flash_attention"`
	StockKernels   bool     `json:"stock_kernels"`
	Projector      string   `json:"projector"`
	Adapters       []string `json:"adapters"`
}

func readOptions(values sdk.Values) (options, error) {
	o := options{Runtime: os.Getenv("TACHO_GGML_RUNTIME")}
	return o, values.Decode(&o)
}
