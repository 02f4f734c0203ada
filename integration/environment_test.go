package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListAndRmSeeTheFolderThatAVariableServes(t *testing.T) {
	t.Parallel()
	folder, model := t.TempDir(), ggufFile(t)
	for _, name := range []string{"first.gguf", "second.gguf"} {
		require.NoError(t, os.Symlink(model, filepath.Join(folder, name)))
	}
	for _, variable := range []string{"TACHO_SOURCE", "TACHO_MODELS_DIR"} {
		variables := []string{variable + "=" + folder, "TACHO_DATA_DIR=" + t.TempDir(), "HF_HUB_CACHE=" + t.TempDir()}
		require.Regexp(t, `\nfirst +found .*\nsecond +found `, outcomeOf(t, tacho(t, "list"), "", variables...).stdout, variable)
		o := outcomeOf(t, tacho(t, "rm", "first"), "", variables...)
		require.Contains(t, o.stdout+o.stderr, "kept", variable)
	}
}
