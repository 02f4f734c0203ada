package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWarningsAboutQualityReachTheLogOnce(t *testing.T) {
	t.Parallel()
	served := func(file string) string {
		s := spawn(t, tacho(t, onGGML.args(file, "context=64")...)).stopWithTest(t).listening(t).healthy(t)
		s.ok(t, "/completion", object{"prompt": []int{3, 4, 5}, "n_predict": 3})
		s.stop()
		return s.log()
	}
	const warning = "[WARN]  ggml: llama.cpp: "
	require.NotContains(t, served(ggufFile(t)), warning)

	// libllama says this at each of a model's two loads, without its weights and with them.
	unnamed := strings.Replace(readFile(t, ggufFile(t)), "tokenizer.ggml.pre", "tokenizer.ggml.xxx", 1)
	log := served(writeFile(t, filepath.Join(t.TempDir(), "unnamed.gguf"), unnamed))
	require.Equal(t, 1, strings.Count(log, warning+"load: GENERATION QUALITY WILL BE DEGRADED"), log)
	require.Equal(t, 1, strings.Count(log, warning+"load: missing pre-tokenizer"), log)
	require.Equal(t, 2, strings.Count(log, warning), log)
}
