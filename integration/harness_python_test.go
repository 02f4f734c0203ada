package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var installing sync.Mutex

// virtualEnv returns the bin folder of a Python environment that holds a requirements file of python/.
func virtualEnv(t *testing.T, name, requirements string) string {
	installing.Lock()
	defer installing.Unlock()
	folder := inRepository(".cache", "venv", name)
	bin, stamp := filepath.Join(folder, "bin"), filepath.Join(folder, "installed.txt")
	requirements = filepath.Join("python", requirements)
	wanted, err := os.ReadFile(requirements)
	require.NoError(t, err)
	// The stamp is written last, so that an interrupted install is repeated, as is one with other pins.
	if installed, _ := os.ReadFile(stamp); bytes.Equal(installed, wanted) {
		return bin
	}
	for _, args := range [][]string{
		{"python3", "-m", "venv", folder},
		{filepath.Join(bin, "python"), "-m", "pip", "install", "--quiet", "--requirement", requirements},
	} {
		succeed(t, exec.CommandContext(t.Context(), args[0], args[1:]...))
	}
	writeFile(t, stamp, string(wanted))
	return bin
}

// pytest runs a file of python/ with only those variables, since clients would pick up the developer's keys and proxies.
func pytest(t *testing.T, bin, file string, env ...string) {
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "python"),
		"-B", "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider", filepath.Join("python", file))
	cmd.Env = env
	output, err := cmd.CombinedOutput()
	t.Log(string(output))
	require.NoError(t, err)
}
