// Package testmodel gives tests GGUF files that the real libllama loads: a trained chat model ([Real]), and tiny random
// models of every architecture ([Architecture]). The integration tests compare those with llama-server.
package testmodel

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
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
	dir, err := libstest.EngineDir()
	require.NoError(t, err)
	path, err := checkpoint.Prepare(t.Context(), src, dir, func(stage string) { t.Log(stage) })
	require.NoError(t, err)
	return path
}
