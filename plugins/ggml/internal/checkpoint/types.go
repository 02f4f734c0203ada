package checkpoint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

const defaultType = "Q8_0"

// weightType is a type that safetensors can be converted to.
type weightType struct {
	name  string
	ftype llama.Ftype
	// bits is the usual bits per weight outside the output layer. uneven applies to rows that are not a multiple of 256.
	bits, uneven float64
}

// weightTypes leaves out those that are useless without an importance matrix.
var weightTypes = []weightType{
	{"F16", llama.FtypeMostlyF16, 16, 16},
	{"Q8_0", llama.FtypeMostlyQ8_0, 8.5, 8.5},
	{"Q6_K", llama.FtypeMostlyQ6_K, 6.6, 8.5},
	{"Q5_K_M", llama.FtypeMostlyQ5_K_M, 5.7, 6.4},
	{"Q5_K_S", llama.FtypeMostlyQ5_K_S, 5.5, 6},
	{"Q5_1", llama.FtypeMostlyQ5_1, 6, 6},
	{"Q5_0", llama.FtypeMostlyQ5_0, 5.5, 5.5},
	{"Q4_K_M", llama.FtypeMostlyQ4_K_M, 4.8, 5.9},
	{"Q4_K_S", llama.FtypeMostlyQ4_K_S, 4.6, 5.6},
	{"Q4_1", llama.FtypeMostlyQ4_1, 5, 5},
	{"Q4_0", llama.FtypeMostlyQ4_0, 4.5, 4.5},
	{"IQ4_NL", llama.FtypeMostlyIQ4_NL, 4.5, 4.5},
	{"IQ4_XS", llama.FtypeMostlyIQ4_XS, 4.3, 4.5},
	{"Q3_K_L", llama.FtypeMostlyQ3_K_L, 4.2, 5},
	{"Q3_K_M", llama.FtypeMostlyQ3_K_M, 3.9, 4.9},
	{"Q3_K_S", llama.FtypeMostlyQ3_K_S, 3.5, 4.5},
	{"Q2_K", llama.FtypeMostlyQ2_K, 3, 4.5},
}

func typeOf(src sdk.Source) (weightType, error) {
	var known []string
	for _, t := range weightTypes {
		if t.name == cmp.Or(src.Type, defaultType) {
			return t, nil
		}
		known = append(known, t.name)
	}
	return weightType{}, hf.Invalid(src.Path, "unknown type %s; safetensors convert to %s", src.Type, strings.Join(known, ", "))
}

// sizes estimates the bytes of a conversion's tensors, once libllama has quantized them.
func (t weightType) sizes(tensors []gguf.Tensor) map[string]int64 {
	tied := !slices.ContainsFunc(tensors, func(t gguf.Tensor) bool { return t.Name == "output.weight" })
	sizes := map[string]int64{}
	for _, tensor := range tensors {
		info := tensor.Info()
		row, head := info.Shape[0], info.Name == "output.weight" || tied && strings.HasSuffix(info.Name, "token_embd.weight")
		bits, headBits := t.bits, 6.6
		if row%256 != 0 {
			bits, headBits = t.uneven, 8.5
		}
		if head {
			bits = max(bits, headBits)
		}
		sizes[info.Name] = info.NumBytes()
		if info.Type == gguf.TensorTypeF16 && row%32 == 0 && info.Name != "per_layer_model_proj.weight" {
			sizes[info.Name] = int64(float64(info.NumValues()) * bits / 8)
		}
	}
	return sizes
}
