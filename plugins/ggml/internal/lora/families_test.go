package lora_test

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/lora"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

func TestMain(m *testing.M) { libstest.Main(m) }

func TestAnAdapterEqualsItsMerge(t *testing.T) {
	for _, name := range []string{
		"llama", "qwen2-no-window", "qwen3", "qwen3-moe-every-layer", "qwen35-multimodal", "qwen35-moe", "gemma3", "gemma4-moe", "gemma4-per-layer",
		"gpt-oss-usual-limit", "glm4-moe", "ministral3", "phi3-longrope", "smollm3", "granite-moe", "granite4", "granite4-moe",
	} {
		t.Run(name, func(t *testing.T) {
			dir, tokens := testmodel.WithTokenizer(t, reference.Named(t, name).Write(t)), []llama.Token{5, 90, 17, 140}
			base := load(t, dir)
			file, err := lora.Check(base, mergeRandomAdapter(t, dir), t.TempDir())
			require.NoError(t, err)
			defer file.Close()
			adapter, err := file.Load(base)
			require.NoError(t, err)

			merged := testmodel.Logits(t, load(t, dir), tokens)
			require.Greater(t, distance(merged, testmodel.Logits(t, base, tokens)), 0.5)
			require.Less(t, distance(merged, testmodel.Logits(t, base, tokens, adapter)), 0.03)
		})
	}
}

func load(t *testing.T, dir string) llama.Model {
	path, err := checkpoint.Prepare(t.Context(), sdk.Source{Path: dir, Type: "F16"}, t.TempDir(), func(string) {})
	require.NoError(t, err)
	return testmodel.Load(t, path)
}

func distance(a, b []float32) (worst float64) {
	for i := range a {
		worst = max(worst, math.Abs(float64(a[i]-b[i])))
	}
	return worst
}

// mergeRandomAdapter adds an adapter of rank 1 to each matrix in a model's layers but the routed experts, and returns it as a PEFT folder.
func mergeRandomAdapter(t *testing.T, dir string) string {
	weights, err := hf.OpenShard(filepath.Join(dir, hf.WeightsFile))
	require.NoError(t, err)
	defer weights.Close()
	merged, adapter := hf.Writer{Dir: dir}, hf.Writer{Dir: t.TempDir()}
	for name, tensor := range weights.Tensors {
		data, err := io.ReadAll(tensor.Data)
		require.NoError(t, err)
		values := hf.Floats[tensor.DType].DecodeAll(data)
		module, isWeight := strings.CutSuffix(name, ".weight")
		if isWeight && len(tensor.Shape) == 2 && strings.Contains(name, ".layers.") && !strings.Contains(name, ".experts.") {
			rows, columns := tensor.Shape[0], tensor.Shape[1]
			a, b := reference.Around(0, name+"A", columns), reference.Around(0, name+"B", rows)
			for i := range values {
				values[i] += 0.5 * b[i/columns] * a[i%columns]
			}
			require.NoError(t, adapter.AddFloats("base_model.model."+module+".lora_A.weight", "F32", []int{1, columns}, a))
			require.NoError(t, adapter.AddFloats("base_model.model."+module+".lora_B.weight", "F32", []int{rows, 1}, b))
		}
		require.NoError(t, merged.AddFloats(name, "F32", tensor.Shape, values))
	}
	require.NoError(t, merged.Close())
	require.NoError(t, adapter.Close())
	require.NoError(t, os.Rename(filepath.Join(adapter.Dir, hf.WeightsFile), filepath.Join(adapter.Dir, lora.WeightsFile)))
	require.NoError(t, os.WriteFile(filepath.Join(adapter.Dir, lora.ConfigFile), []byte(`{"peft_type": "LORA", "lora_alpha": 0.5}`), 0o644))
	return adapter.Dir
}
