package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommittedAssemblyIsCurrent(t *testing.T) {
	files, err := generate().Render()
	require.NoError(t, err)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join("..", name))
		require.NoError(t, err)
		require.True(t, want == string(got), "%s is stale: run make generate", name)
	}
}
