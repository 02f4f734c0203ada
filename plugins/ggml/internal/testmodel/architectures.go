package testmodel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ollama/ollama/fs/gguf"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/ggufwrite"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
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
	return ggufwrite.Write(w, b.meta, b.tensors)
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
	b.lengthen()
	b.narrow()
	b.rescale()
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
	b := emptyBuilder(f.KeyValue("general.architecture").String(), ggufwrite.Metadata{}, 1)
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

// lengthen gives room for prompts of several batches, and makes sparse attention leave keys out.
// As they are written, the models have a context of 256, and pick more keys than that.
func (b *builder) lengthen() {
	b.set(map[string]int{"context_length": ArchitectureContext})
	b.resize(`^position_embd`, 2, ArchitectureContext)
	if b.size("attention.indexer.top_k") > 0 {
		b.set(map[string]int{"attention.indexer.top_k": architectureTopK})
	}
	// This bounds how fast Kimi's linear attention forgets.
	if key := b.arch + ".kda.gate_lower_bound"; b.meta[key] == float32(-5) {
		b.meta[key] = float32(-0.01)
	}
}

// narrow cuts the parts that take most of the time, and that leave nothing in the cache.
func (b *builder) narrow() {
	const indexerHeads, feedForward = 16, 128
	if b.size("attention.indexer.head_count") > indexerHeads {
		b.set(map[string]int{"attention.indexer.head_count": indexerHeads})
		b.resize(`indexer\.proj`, 2, indexerHeads)
		b.resize(`indexer\.(attn_q_b|q_proj)`, 2, indexerHeads*b.size("attention.indexer.key_length"))
	}
	if b.arch == "deepseek4" {
		b.set(map[string]int{"expert_feed_forward_length": feedForward})
		b.resize(`ffn_(gate|up)_(exps|shexp)\.weight`, 2, feedForward)
		b.resize(`ffn_down_(exps|shexp)\.weight`, 1, feedForward)
	}
}

func (b *builder) size(key string) int {
	n, _ := b.meta[b.arch+"."+key].(uint32)
	return int(n)
}

// resize draws the tensors that match anew, with another size along an axis that is counted from the end.
func (b *builder) resize(pattern string, axis, n int) {
	names := regexp.MustCompile(pattern)
	for _, t := range slices.Clone(b.tensors) {
		if names.MatchString(t.Name) {
			t.Shape[len(t.Shape)-axis] = n
			b.without(t.Name).add(t.Name, func() float64 { return b.rng.NormFloat64() * generatedDeviation }, t.Shape...)
		}
	}
}

// generatedDeviation is that of every tensor of test-llama-archs.
const generatedDeviation = 0.1

var multiplier = regexp.MustCompile(`norm|scales?(\.weight)?$|^rope_`)

// rescale gives each tensor the size that it has in a trained model. With norms and scales near zero,
// the logits would follow from the last token alone, whatever the cache held.
func (b *builder) rescale() {
	for _, t := range b.tensors {
		var scale, offset float64
		switch {
		case strings.HasSuffix(t.Name, ".bias"):
			scale = 0.1
		case strings.HasSuffix(t.Name, ".ssm_a"):
			scale, offset = 0.002, -0.002 // the rate of forgetting
		case multiplier.MatchString(t.Name):
			scale, offset = 1, 1
		case len(t.Shape) > 1:
			scale = 1 / (generatedDeviation * math.Sqrt(float64(t.Shape[len(t.Shape)-1])))
		default:
			continue
		}
		for i, v := range b.values[t.Name] {
			b.values[t.Name][i] = float32(float64(v)*scale + offset)
		}
	}
}
