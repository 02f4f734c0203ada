// Package cudatest gives tests a CUDA driver: the emulator, or the machine's own if TACHO_TEST_GPU is set.
package cudatest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
)

// OnGPU says that the tests run on the machine's own driver.
var OnGPU = os.Getenv("TACHO_TEST_GPU") != ""

// Driver loads the emulator, unless the tests run on a GPU. Call it before opening a device.
func Driver(t testing.TB) {
	t.Helper()
	if !OnGPU {
		needCompiler(t)
		require.NoError(t, loadEmulator())
	}
}

// Faults makes the emulator inject faults, such as "lost 1", until the test ends. On a GPU it skips the test.
func Faults(t testing.TB, words string) {
	t.Helper()
	if OnGPU {
		t.Skip("this test needs the emulator")
	}
	path := filepath.Join(t.TempDir(), "faults")
	require.NoError(t, os.WriteFile(path, []byte(words), 0o600))
	t.Setenv("EMULATED_GPU_FAULTS", path)
}

func needCompiler(t testing.TB) {
	t.Helper()
	if _, err := exec.LookPath("g++"); err != nil || runtime.GOOS != "linux" {
		t.Skip("the CUDA emulator needs Linux and g++")
	}
}

// Source returns the path of a file in package cuda's folder. It skips the test if the repository is absent.
func Source(t testing.TB, path string) string {
	t.Helper()
	if _, err := os.Stat(folder()); err != nil {
		t.Skip("this test reads the repository")
	}
	return filepath.Join(folder(), path)
}

func folder() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(file))
}

// loadEmulator builds and opens the emulator. From then on, libcuda.so.1 resolves to it in this process.
var loadEmulator = sync.OnceValue(func() error {
	// Reading the sources makes go test rerun when they change.
	sources, _ := filepath.Glob(filepath.Join(folder(), "*", "*.[ch]*"))
	for _, source := range sources {
		if _, err := os.ReadFile(source); err != nil {
			return err
		}
	}
	output, err := exec.Command(filepath.Join(folder(), "emulator", "build.sh")).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Errorf("building the emulator: %s", failure.Stderr)
	} else if err != nil {
		return err
	}
	_, err = purego.Dlopen(filepath.Join(strings.TrimSpace(string(output)), "libcuda.so.1"), purego.RTLD_NOW|purego.RTLD_LOCAL)
	return err
})

// RequireInCPP compiles the declarations with a static_assert for each claim.
func RequireInCPP(t testing.TB, declarations string, claims []string) {
	t.Helper()
	needCompiler(t)
	compiler := exec.Command("g++", "-std=c++17", "-fsyntax-only", "-x", "c++", "-")
	compiler.Stdin = strings.NewReader("#include <cstddef>\n#include <type_traits>\n" + declarations +
		"\nstatic_assert(" + strings.Join(claims, ");\nstatic_assert(") + ");\n")
	output, err := compiler.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
