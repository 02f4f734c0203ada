// Package libstest lets tests call libllama in their own process.
//
// TACHO_GGML_RUNTIME picks the runtime (default "debian"), and TACHO_TEST_DATA_DIR is the data folder
// that it is installed in (default .cache/data in the repository).
package libstest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
)

var loaded libs.Runtime

// Runtime returns the runtime that [Main] loaded.
func Runtime() libs.Runtime { return loaded }

// Main is the whole body of a TestMain. It loads and initialises libllama with its log silenced,
// runs the tests and exits.
func Main(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func setUp() error {
	dir, err := EngineDir()
	if err != nil {
		return err
	}
	setting := cmp.Or(os.Getenv("TACHO_GGML_RUNTIME"), libs.Debian)
	loaded, err = libs.Find(context.Background(), dir, setting, libs.GPU{},
		func(stage string) { fmt.Fprintln(os.Stderr, stage) })
	if err != nil {
		return err
	}
	if env := loaded.Relaunch(); env != nil {
		for key, value := range env {
			if err := os.Setenv(key, value); err != nil {
				return err
			}
		}
		return libs.EnterLoader() // returns only if it failed
	}
	if err := loaded.Load(); err != nil {
		return err
	}
	llama.LogSet(llama.LogSilent())
	return abi.Init()
}

// EngineDir returns the engine's private folder under the tests' data folder.
func EngineDir() (string, error) {
	data, err := dataDir()
	return filepath.Join(data, "plugins", "ggml"), err
}

func dataDir() (string, error) {
	if dir := os.Getenv("TACHO_TEST_DATA_DIR"); dir != "" {
		return dir, nil
	}
	cache, err := CacheDir()
	return filepath.Join(cache, "data"), err
}

// CacheDir returns the repository's .cache folder.
func CacheDir() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, ".cache"), nil
		}
	}
	return "", errors.New("not in the repository: set TACHO_TEST_DATA_DIR")
}
