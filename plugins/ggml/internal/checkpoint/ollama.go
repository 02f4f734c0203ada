package checkpoint

import (
	"fmt"
	"slices"
	"strings"
)

// ollamaArchitectures are Ollama's own names. llama.cpp lacks these, or has them under another name with other keys and tensors.
var ollamaArchitectures = []string{"deepseekocr", "glm4moelite", "glmocr", "gptoss", "mllama", "nemotron_h_omni", "olmo3", "qwen25vl"}

// ollamaMark returns the evidence that a file was made for Ollama's own engine, or "". libllama would refuse such a
// file over a tensor or a key, or run it with wrong results.
func (f *ggufFile) ollamaMark(arch string) string {
	has := func(key string) bool {
		_, ok := f.keys[arch+"."+key]
		return ok
	}
	if slices.Contains(ollamaArchitectures, arch) {
		return fmt.Sprintf("the architecture %q", arch)
	}
	for name := range f.tensorBytes {
		if part, _, _ := strings.Cut(name, "."); part == "v" || part == "a" || part == "mm" {
			return "a projector's tensors among the model's"
		}
	}
	switch {
	case has("rope.global.freq_base") && !has("rope.freq_base"):
		return "the key " + arch + ".rope.global.freq_base"
	case has("ssm.v_head_reordered"):
		return "the key " + arch + ".ssm.v_head_reordered"
	case arch == "gemma3" && f.tensorBytes["dense.0.weight"] > 0:
		return "an embedding model's tensors under the architecture \"gemma3\""
	}
	return ""
}
