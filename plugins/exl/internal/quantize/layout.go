package quantize

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// layoutVersion is that of the exllamav3 whose layout is written.
const layoutVersion = "1.6.5"

// plainTypes lists, by tensor, the types in which it may stay plain. One that has none of them is stored in the
// first, and one that is not listed stays as it is. Those of the vectors are what exllamav3's kernels take.
func plainTypes(m *model.Model) map[string][]string {
	types := map[string][]string{m.Head.Name + ".weight": {"F16"}}
	for _, l := range slices.Concat(m.Linears(), m.Embeddings(), m.MTP.Linears()) {
		types[l.Name+".weight"], types[l.Name+".bias"] = []string{"F16", "BF16"}, []string{"F16", "BF16"}
	}
	for _, l := range m.Layers {
		if d := l.DeltaNet; d != nil {
			types[d.Convolution.Name], types[d.DtBias.Name] = []string{"BF16"}, []string{"BF16"}
			types[d.ALog.Name], types[d.Norm.Name] = []string{"F32", "BF16"}, []string{"F32", "BF16"}
		}
		if l.MoE != nil {
			types[l.MoE.ExpertScales.Name] = []string{"BF16"}
		}
	}
	return types
}

func storedType(t hf.Tensor, allowed []string) string {
	if allowed == nil || slices.Contains(allowed, t.DType) {
		return t.DType
	}
	return allowed[0]
}

// storedName is the source's, but that exllamav3 looks for Qwen3.5's text only where a multimodal checkpoint has it.
func storedName(m *model.Model, tensor string) string {
	rest, inside := strings.CutPrefix(tensor, "model.")
	if inside && strings.HasPrefix(m.Family, "qwen3_5") && m.FinalNorm.Name == "model.norm.weight" && !m.Ignores(tensor) {
		return "model.language_model." + rest
	}
	return tensor
}
