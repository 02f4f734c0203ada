//go:build full

package cuda

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
)

const full = true

func TestThePTXIsWhatTheCompilerMakes(t *testing.T) {
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("micromamba must be there to install the CUDA toolkits")
	}
	path := filepath.Join(t.TempDir(), "kernels.ptx")
	output, err := exec.Command(cudatest.Source(t, "kernels/build.sh"), path).CombinedOutput()
	require.NoError(t, err, "%s", output)
	rebuilt, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, string(rebuilt) == ptx, "run make generate")
	for _, card := range []string{"sm_80", "sm_90", "sm_120"} {
		require.Contains(t, string(output), "'multiplyFused' for '"+card+"'")
	}
}
