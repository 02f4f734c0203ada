package testmodel

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// WithTokenizer gives a safetensors folder a tokenizer of four tokens, so that it converts, and returns it.
func WithTokenizer(t testing.TB, dir string) string {
	t.Helper()
	type object = map[string]any
	for name, content := range map[string]object{
		hf.TokenizerFile: {
			"added_tokens":  []object{{"id": 0, "content": "<end>", "special": true}},
			"pre_tokenizer": object{"type": "ByteLevel"},
			"model":         object{"type": "BPE", "vocab": object{"<end>": 0, "a": 1, "aa": 2, "Ċ": 3}, "merges": []string{"a a"}},
		},
		"tokenizer_config.json": {"eos_token": "<end>"},
	} {
		data, err := json.Marshal(content)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	return dir
}
