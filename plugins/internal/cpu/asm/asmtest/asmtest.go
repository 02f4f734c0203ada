// Package asmtest checks that committed assembly matches its generator. See [RequireCurrent].
package asmtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

// RequireCurrent compares a package with the files in the folder above its generator's.
func RequireCurrent(t *testing.T, p *asm.Package) {
	t.Helper()
	files, err := p.Render()
	require.NoError(t, err)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join("..", name))
		require.NoError(t, err)
		require.True(t, want == string(got), "%s is stale: run make generate", name)
	}
}
