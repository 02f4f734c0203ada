package hf

import (
	"cmp"
	"strings"
)

// quantizationKeys are where config.json, or its text_config, says that the weights are quantized.
type quantizationKeys struct {
	Config *struct {
		Method    string `json:"quant_method"`
		FourBits  bool   `json:"load_in_4bit"`
		EightBits bool   `json:"load_in_8bit"`
	} `json:"quantization_config"`
	MLX any `json:"quantization"`
}

func (k quantizationKeys) method() string {
	mlx, _ := k.MLX.(map[string]any)
	switch c := k.Config; {
	case mlx["group_size"] != nil: // An MLX model may also keep its original's quantization_config.
		return "MLX"
	case c == nil:
		return ""
	case c.Method == "" && (c.FourBits || c.EightBits):
		return "BITSANDBYTES"
	}
	return cmp.Or(strings.ToUpper(k.Config.Method), "an unnamed method")
}

// quantizerFiles are left by programs that write nothing into config.json.
var quantizerFiles = [][2]string{{"quantize_config.json", "GPTQ"}, {"quant_config.json", "AWQ"}, {"hf_quant_config.json", "ModelOpt"}}

// findQuantization detects a quantized checkpoint. It must run after findShards.
func (f *Folder) findQuantization() error {
	var c struct {
		quantizationKeys
		Text quantizationKeys `json:"text_config"`
	}
	if err := f.DecodeConfig(&c); err != nil {
		return err
	}
	f.Quantization = cmp.Or(c.method(), c.Text.method())
	// Such a file may be left over in a folder of plain weights, so once the tensors are there, they decide.
	for _, file := range quantizerFiles {
		if f.Quantization == "" && f.Has(file[0]) && !f.HasWeights() {
			f.Quantization = file[1]
		}
	}
	return nil
}
