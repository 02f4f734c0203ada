package quantize

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// layoutVersion is the version of exllamav3 whose checkpoint layout is written.
const layoutVersion = "1.6.5"

// plainTypes lists the allowed types for each unquantized tensor. A tensor of another type is converted to the first,
// and one that is not listed keeps its type. The vectors' types are those that exllamav3's kernels accept.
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

// storedName returns a tensor's name in the output. It is unchanged, except that exllamav3 expects Qwen3.5's language
// model under the prefix of a multimodal checkpoint.
func storedName(m *model.Model, tensor string) string {
	rest, inside := strings.CutPrefix(tensor, "model.")
	if inside && strings.HasPrefix(m.Family, "qwen3_5") && m.FinalNorm.Name == "model.norm.weight" && !m.Ignores(tensor) {
		return "model.language_model." + rest
	}
	return tensor
}
