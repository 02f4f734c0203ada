package testmodel

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/reference"
)

// Reference is a model, and what transformers computes with it.
type Reference = reference.Model

// References is [reference.Models].
func References(t testing.TB) []Reference { return reference.Models(t) }

// Temp is [Write] to a folder that lasts as long as the test.
func Temp(t testing.TB, config []byte, o Options) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, Write(dir, config, o))
	return dir
}
