// Package testmodel gives tests GGUF files that the real libllama loads: a trained chat model, and tiny
// random models of the architectures whose caches need special care.
package testmodel

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/sdk"
)

// Folder returns the safetensors folder of SmolLM2-135M-Instruct, or skips the test.
func Folder(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("TACHO_TEST_MODEL")
	if dir == "" {
		t.Skip("TACHO_TEST_MODEL must name the folder of HuggingFaceTB/SmolLM2-135M-Instruct; make test sets it")
	}
	return dir
}

// Real returns SmolLM2-135M-Instruct in a type such as "Q8_0", or skips the test. The conversion is
// kept between runs. libllama must be loaded.
func Real(t testing.TB, typ string) string {
	t.Helper()
	src := sdk.Source{Path: Folder(t), Type: typ}
	path, err := checkpoint.Prepare(t.Context(), src, filepath.Join(dataDir(t), "plugins", "ggml"), func(stage string) { t.Log(stage) })
	require.NoError(t, err)
	return path
}

func dataDir(t testing.TB) string {
	if dir := os.Getenv("TACHO_TEST_DATA_DIR"); dir != "" {
		return dir
	}
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, ".cache", "data")
		}
		require.NotEqual(t, dir, filepath.Dir(dir), "the test is not running inside the repository")
		dir = filepath.Dir(dir)
	}
}
