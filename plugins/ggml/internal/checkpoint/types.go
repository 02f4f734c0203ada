package checkpoint

import (
	"cmp"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

const defaultType = "Q8_0"

// weightType is a type that safetensors can be converted to.
type weightType struct {
	name  string
	ftype llama.Ftype
	// bits is the usual cost of a weight outside the output layer.
	bits float64
}

// weightTypes leaves out those that are useless without an importance matrix.
var weightTypes = []weightType{
	{"F16", llama.FtypeMostlyF16, 16},
	{"Q8_0", llama.FtypeMostlyQ8_0, 8.5},
	{"Q6_K", llama.FtypeMostlyQ6_K, 6.6},
	{"Q5_K_M", llama.FtypeMostlyQ5_K_M, 5.7},
	{"Q5_K_S", llama.FtypeMostlyQ5_K_S, 5.5},
	{"Q5_1", llama.FtypeMostlyQ5_1, 6},
	{"Q5_0", llama.FtypeMostlyQ5_0, 5.5},
	{"Q4_K_M", llama.FtypeMostlyQ4_K_M, 4.8},
	{"Q4_K_S", llama.FtypeMostlyQ4_K_S, 4.6},
	{"Q4_1", llama.FtypeMostlyQ4_1, 5},
	{"Q4_0", llama.FtypeMostlyQ4_0, 4.5},
	{"IQ4_NL", llama.FtypeMostlyIQ4_NL, 4.5},
	{"IQ4_XS", llama.FtypeMostlyIQ4_XS, 4.3},
	{"Q3_K_L", llama.FtypeMostlyQ3_K_L, 4.2},
	{"Q3_K_M", llama.FtypeMostlyQ3_K_M, 3.9},
	{"Q3_K_S", llama.FtypeMostlyQ3_K_S, 3.5},
	{"Q2_K", llama.FtypeMostlyQ2_K, 3},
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

// size estimates a converted model's bytes. libllama gives the output layer up to Q8_0 in every type.
func (t weightType) size(parameters, inHead int64) int64 {
	return int64(float64(parameters-inHead)*t.bits+float64(inHead)*max(t.bits, 8.5)) / 8
}
