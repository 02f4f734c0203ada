//go:build full

package checkpoint_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/reference"
)

const (
	repository = "../../../.."
	converter  = repository + "/.cache/converter"
	python     = repository + "/.cache/venv/converter/bin/python"
)

func run(t *testing.T, program string, args ...string) string {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s", complaints.Bytes()[max(complaints.Len()-2000, 0):])
	return strings.TrimSpace(string(output))
}

func TestTinyModelsAgreeWithLlamaCppsConverter(t *testing.T) {
	run(t, repository+"/integration/get-converter.sh")
	// The peer, llama.cpp's converter, ignores a Granite's head_dim. For Granite 4 it requires every key, even those of
	// Mamba layers, and assumes RoPE.
	granite := object{"head_dim": 72 / 6}
	granite4 := object{
		"head_dim": 72 / 6, "position_embedding_type": "rope", "rope_theta": 500.5, "rms_norm_eps": 1e-5, "intermediate_size": 90,
		"mamba_n_groups": 1, "mamba_expand": 2, "mamba_d_conv": 4, "mamba_d_state": 8, "mamba_d_head": 18,
	}
	folders := map[string]string{
		// libllama takes a Gemma 3 of this depth for the 27B.
		"gemma3": variant(t, "gemma3", "BF16", object{"num_hidden_layers": 62, "query_pre_attn_scalar": 72 / 6, "sliding_window_pattern": 6}),
		// Without a cap, libllama would give the peer's file one of 30.
		"gemma4-moe":       variant(t, "gemma4-moe", "BF16", object{"final_logit_softcapping": 20.5}),
		"gemma4-per-layer": variant(t, "gemma4-per-layer", "BF16", object{"final_logit_softcapping": 20.5}),
		"gemma4-unified":   variant(t, "gemma4-unified", "BF16", object{"final_logit_softcapping": 20.5, "moe_intermediate_size": 50}),
		"granite":          variant(t, "granite", "BF16", granite),
		"granite-moe":      variant(t, "granite-moe", "BF16", granite),
		"granite4":         variant(t, "granite4", "BF16", granite4),
		"granite4-moe":     variant(t, "granite4-moe", "BF16", granite4),
		"mistral":          variant(t, "mistral", "BF16", object{"sliding_window": nil}),
		// The peer leaves out these layer_types.
		"gpt-oss": variant(t, "gpt-oss-usual-limit", "BF16", object{"layer_types": nil}),
	}
	for name := range mtpKeys {
		folders[name+"-mtp"] = withMTP(t, name)
	}
	for _, name := range []string{
		"llama", "llama-biases", "llama-linear", "llama-llama3", "llama-yarn", "mistral3", "ministral3", "qwen2-no-window", "qwen3",
		"qwen3-moe-every-layer", "qwen35-multimodal", "qwen35-moe", "gemma3-multimodal", "gemma4", "gpt-oss-mxfp4", "glm4-moe",
		"glm4-moe-head-norms", "phi3-longrope", "smollm3",
	} {
		folders[name] = testmodel.WithTokenizer(t, reference.Named(t, name).Write(t))
	}
	ours := map[string]string{}
	for name, dir := range folders {
		ours[name] = toF16(t, dir)
		// The peer cuts Gemma's embedding down to the tokens that it counts here.
		tokens, err := json.Marshal(object{"model": object{"vocab": make([]int, 203)}, "added_tokens": []int{}})
		require.NoError(t, err)
		put(t, dir, hf.TokenizerFile, string(tokens))
	}
	run(t, python, append([]string{"-B", "testdata/peer.py", converter}, slices.Collect(maps.Values(folders))...)...)
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		t.Run(name, func(t *testing.T) {
			requireAgreement(t, summarize(t, filepath.Join(folders[name], "peer.gguf")), summarize(t, ours[name]))
		})
	}
}

func TestRealModelsAgreeWithLlamaCppsConverter(t *testing.T) {
	run(t, repository+"/integration/get-converter.sh")
	for _, name := range []string{"ibm-granite/granite-4.0-350m", "ibm-granite/granite-3.1-1b-a400m-instruct", "HuggingFaceTB/SmolLM3-3B"} {
		t.Run(filepath.Base(name), func(t *testing.T) {
			dir := run(t, python, "-c", fmt.Sprintf(`from huggingface_hub import snapshot_download
print(snapshot_download(%q, allow_patterns=["*.json", "*.jinja", "*.txt", "*.safetensors"]))`, name))
			peer := filepath.Join(t.TempDir(), "peer.gguf")
			run(t, python, "-B", converter+"/convert_hf_to_gguf.py", dir, "--outtype", "f16", "--outfile", peer)
			// The key "pre" is not compared. The peer infers it from a sample, and gives Granite 3.1 a rule for digits
			// that its tokenizer.json lacks.
			vocabulary := []string{"model", "tokens", "token_type", "merges", "bos_token_id", "eos_token_id"}
			want := summarize(t, peer, vocabulary...)
			require.NoError(t, os.Remove(peer)) // The disk need not hold both.
			requireAgreement(t, want, summarize(t, toF16(t, dir), vocabulary...))
		})
	}
}

// summary is what two files must share.
type summary struct {
	keys map[string]string
	// tensors has each one's type, shape and digest. computed has the values instead of those that the peer works out in 32 bits.
	tensors  map[string]string
	computed map[string][]float32
}

func summarize(t *testing.T, path string, vocabulary ...string) summary {
	f, err := gguf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	s := summary{settings(f), map[string]string{}, map[string][]float32{}}
	for _, key := range vocabulary {
		value := text(f.KeyValue("tokenizer.ggml." + key).Any())
		s.keys[key] = fmt.Sprintf("%.20s %s", value, digest(t, strings.NewReader(value)))
	}
	for _, info := range f.TensorInfos() {
		shape := info.Shape
		for len(shape) > 1 && shape[len(shape)-1] == 1 { // ggml fills every shape up with ones.
			shape = shape[:len(shape)-1]
		}
		_, data, err := f.TensorReader(info.Name)
		require.NoError(t, err)
		if strings.HasSuffix(info.Name, ".ssm_a") || info.Name == "rope_freqs.weight" {
			s.computed[info.Name] = floats(t, data)
		} else {
			s.tensors[info.Name] = fmt.Sprint(info.Type, shape, digest(t, data))
		}
	}
	return s
}

func requireAgreement(t *testing.T, peer, ours summary) {
	assert.Equal(t, peer.keys, ours.keys)
	assert.Equal(t, peer.tensors, ours.tensors)
	require.Len(t, ours.computed, len(peer.computed))
	for name, want := range peer.computed {
		assert.InEpsilonSlice(t, want, ours.computed[name], 1e-6, name)
	}
	t.Logf("compared %d tensors", len(peer.tensors)+len(peer.computed))
}

func floats(t *testing.T, r io.Reader) []float32 {
	data, err := io.ReadAll(r)
	require.NoError(t, err)
	return hf.Floats["F32"].DecodeAll(data)
}

func digest(t *testing.T, r io.Reader) string {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	require.NoError(t, err)
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// text spells a value whatever its width, and a list that repeats one number as that number.
func text(value any) string {
	if list, ok := value.([]int32); ok && slices.Min(list) == slices.Max(list) {
		value = list[0]
	}
	return fmt.Sprint(value)
}

// settings is what libllama makes of the architecture's keys: with its defaults, and without those that it does not read.
func settings(f *gguf.File) map[string]string {
	arch := f.KeyValue("general.architecture").String()
	keys := map[string]string{"architecture": arch}
	for _, kv := range f.KeyValues() {
		if key, ok := strings.CutPrefix(kv.Key, arch+"."); ok {
			keys[key] = text(kv.Any())
		}
	}
	number := func(key string) int { n, _ := strconv.Atoi(keys[key]); return n }
	fill := func(key string, value any) {
		if _, ok := keys[key]; !ok {
			keys[key] = text(value)
		}
	}
	fill("attention.key_length", number("embedding_length")/number("attention.head_count"))
	fill("attention.value_length", keys["attention.key_length"])
	fill("rope.dimension_count", keys["attention.key_length"])
	fill("rope.scaling.original_context_length", keys["context_length"])
	fill("expert_count", 0)
	fill("expert_used_count", 0)
	fill("expert_group_count", 1)
	fill("expert_group_used_count", 1)
	fill("attention.sliding_window", 0)
	if _, listed := keys["attention.recurrent_layers"]; listed {
		delete(keys, "full_attention_interval")
	}
	unread := []string{"vocab_size"} // The tokens are counted.
	switch arch {
	case "granite", "granitemoe":
		fill("rope.scaling.finetuned", true)
		unread = append(unread, "expert_feed_forward_length", "ssm.")
		if number("expert_count") == 0 {
			unread = append(unread, "expert_shared_feed_forward_length")
		}
	case "qwen3moe", "qwen35moe":
		unread = append(unread, "feed_forward_length")
	case "gemma4":
		if number("expert_count") == 0 {
			unread = append(unread, "expert_feed_forward_length")
		}
	case "glm4moe":
		unread = append(unread, "expert_shared_feed_forward_length")
	}
	maps.DeleteFunc(keys, func(key, _ string) bool {
		return slices.ContainsFunc(unread, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return keys
}
