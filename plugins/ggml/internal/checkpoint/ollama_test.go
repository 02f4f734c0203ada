package checkpoint_test

import (
	"testing"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

func TestAFileForOllamasEngineIsRefusedByName(t *testing.T) {
	for mark, content := range map[string]string{
		`"gptoss"`:              smallGGUF(t, gguf.Metadata{"general.architecture": "gptoss"}),
		"projector's tensors":   smallGGUFWith(t, nil, "v.patch_embd.weight"),
		"rope.global.freq_base": smallGGUF(t, gguf.Metadata{"x.rope.global.freq_base": float32(1e6)}),
		"v_head_reordered":      smallGGUF(t, gguf.Metadata{"x.ssm.v_head_reordered": true}),
		"embedding model":       smallGGUFWith(t, gguf.Metadata{"general.architecture": "gemma3"}, "dense.0.weight"),
	} {
		requireRefused(t, fileOf(t, content), sdk.Unsupported, "Ollama's own engine", mark)
	}
	inspect(t, fileOf(t, smallGGUF(t, gguf.Metadata{"x.rope.global.freq_base": float32(1e6), "x.rope.freq_base": float32(1e6)})))
}
