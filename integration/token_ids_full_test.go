//go:build full

package integration

import "testing"

func TestTokenIDsOfEveryKind(t *testing.T) {
	t.Parallel()
	checkTokenIDs(t, map[string][]string{
		"ggml": {"tekken", "llama3", "digits", "qwen", "qwen35", "phi4mini", "mistral", "llama2", "gemma"},
		"exl":  {"tekken", "qwen", "mistral", "llama2", "gemma"},
	})
}
