package testmodel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// What the models of [Architecture] share, in tokens.
const (
	// ArchitectureContext is the trained context.
	ArchitectureContext = 8192
	// ArchitectureWindow is the sliding window of those that have one.
	ArchitectureWindow = 32
	// architectureTopK is how many keys sparse attention picks.
	architectureTopK = 64
)

// gemma4Models has the number of experts of each. test-llama-archs writes no Gemma 4.
var gemma4Models = map[string]int{"gemma4-dense": 0, "gemma4-moe": 2}

// Architecture writes a tiny random model, or skips the test. A name is a GGUF architecture followed by -dense or -moe,
// such as qwen35-dense. Token ids from 3 to 127 are ordinary ones in all of them.
func Architecture(t testing.TB, name string) string {
	t.Helper()
	b, err := architecture(name)
	requireGenerator(t, err)
	return b.write(t)
}

// Architectures lists the names that [Architecture] takes, or skips the test. It takes several seconds.
// A few are diffusion models, which llama-server does not serve.
func Architectures(t testing.TB) []string {
	t.Helper()
	names, err := ListArchitectures()
	requireGenerator(t, err)
	return names
}

var errNoGenerator = errors.New("this needs test-llama-archs, which `make peer` installs on Debian")

func requireGenerator(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNoGenerator) {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// WriteArchitecture is [Architecture] for a program.
func WriteArchitecture(w io.Writer, name string) error {
	b, err := architecture(name)
	if err != nil {
		return err
	}
	return gguf.Write(w, b.meta, b.tensors)
}

// ListArchitectures is [Architectures] for a program.
func ListArchitectures() ([]string, error) {
	names := slices.Collect(maps.Keys(gemma4Models))
	err := generate(".", func(dir string) error {
		files, err := os.ReadDir(dir)
		for _, f := range files {
			names = append(names, strings.TrimSuffix(f.Name(), ".gguf"))
		}
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func architecture(name string) (b *builder, err error) {
	if experts, ok := gemma4Models[name]; ok {
		return gemma4(experts), nil
	} else if name == newerArchitecture {
		return domynEdge(), nil
	}
	arch := name[:max(strings.LastIndexByte(name, '-'), 0)]
	err = generate("^"+regexp.QuoteMeta(arch)+"$", func(dir string) error {
		b, err = readBuilder(filepath.Join(dir, name+".gguf"))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the model %s: %w", name, err)
	}
	b.adjust()
	return b, nil
}

// generate has llama.cpp write a model of each architecture that matches, in a folder that lasts until read returns.
func generate(pattern string, read func(dir string) error) error {
	cache, err := libstest.CacheDir()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tacho-architectures-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	out, err := exec.Command(filepath.Join(cache, "peer", "bin", "test-llama-archs"), "--arch", pattern, "--seed", "1", "--out", dir).CombinedOutput()
	if errors.Is(err, fs.ErrNotExist) {
		return errNoGenerator
	} else if err != nil {
		return fmt.Errorf("test-llama-archs: %w: %s", err, out)
	}
	return read(dir)
}

// readBuilder reads a file whose tensors are all F32.
func readBuilder(path string) (*builder, error) {
	f, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	b := emptyBuilder(f.KeyValue("general.architecture").String(), gguf.Metadata{}, 1)
	for _, kv := range f.KeyValues() {
		b.meta[kv.Key] = kv.Any()
	}
	for _, info := range f.TensorInfos() {
		var shape []int
		for _, n := range slices.Backward(info.Shape) {
			shape = append(shape, int(n))
		}
		b.fill(info.Name, 0, shape...)
		_, data, err := f.TensorReader(info.Name)
		if err != nil {
			return nil, err
		}
		if err := binary.Read(data, binary.LittleEndian, b.values[info.Name]); err != nil {
			return nil, fmt.Errorf("tensor %s: %w", info.Name, err)
		}
	}
	return b, f.Err()
}
