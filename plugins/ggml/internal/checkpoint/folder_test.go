package checkpoint_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ollama/ollama/fs/safetensors"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/sdk"
)

func TestMain(m *testing.M) { libstest.Main(m) }

const (
	shard1 = "model-00001-of-00002.safetensors"
	shard2 = "model-00002-of-00002.safetensors"
)

type object = map[string]any

// tiny is a small Llama, which a test may change before writing it as a sharded folder.
type tiny struct {
	config, tokenizer object
	dtype             string
	shapes            map[string][]int32
}

func newTiny(t testing.TB) *tiny { return tinyOf(t, readReference(t).Tiny[0]) }

func tinyOf(t testing.TB, c tinyCase) *tiny {
	m := &tiny{config: c.Config, dtype: c.DType}
	readJSON(t, "testdata/tokenizer.json", &m.tokenizer)
	m.tokenizer["pre_tokenizer"] = object{"type": "ByteLevel"}

	size := func(key string) int32 { return int32(c.Config[key].(float64)) }
	vocab, width, inner := size("vocab_size"), size("hidden_size"), size("intermediate_size")
	q, kv := size("num_attention_heads")*size("head_dim"), size("num_key_value_heads")*size("head_dim")
	m.shapes = map[string][]int32{"model.embed_tokens.weight": {vocab, width}, "model.norm.weight": {width}}
	if c.Config["tie_word_embeddings"] != true {
		m.shapes["lm_head.weight"] = []int32{vocab, width}
	}
	for i := range size("num_hidden_layers") {
		layer := map[string][]int32{
			"input_layernorm": {width}, "post_attention_layernorm": {width},
			"self_attn.q_proj": {q, width}, "self_attn.k_proj": {kv, width},
			"self_attn.v_proj": {kv, width}, "self_attn.o_proj": {width, q},
			"mlp.gate_proj": {inner, width}, "mlp.up_proj": {inner, width}, "mlp.down_proj": {width, inner},
		}
		if _, ok := c.Config["shared_intermediate_size"]; ok {
			maps.DeleteFunc(layer, func(name string, _ []int32) bool { return strings.HasPrefix(name, "mlp.") })
			shared := size("shared_intermediate_size")
			layer["shared_mlp.input_linear"], layer["shared_mlp.output_linear"] = []int32{2 * shared, width}, []int32{width, shared}
		}
		for name, shape := range layer {
			name = fmt.Sprintf("model.layers.%d.%s", i, name)
			m.shapes[name+".weight"] = shape
			if len(shape) == 2 && c.Config["attention_bias"] == true {
				m.shapes[name+".bias"] = shape[:1]
			}
		}
	}
	return m
}

// weight mirrors the function in testdata/reference.py.
func weight(name string, count int) []float32 {
	seed, norm := crc32.ChecksumIEEE([]byte(name)), strings.Contains(name, "norm")
	values := make([]float32, count)
	for i := range values {
		x := (seed + uint32(i)) * 2654435761
		x = (x ^ x>>15) * 2246822519 >> 24
		values[i] = (float32(x) - 128) / 512
		if norm {
			values[i] = float32(128+x/2) / 256
		}
	}
	return values
}

func (m *tiny) tensor(name string) *safetensors.TensorData {
	count := 1
	for _, n := range m.shapes[name] {
		count *= int(n)
	}
	var data []byte
	for _, v := range weight(name, count) {
		switch m.dtype {
		case "F32":
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(v))
		case "BF16":
			data = binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(v)>>16))
		case "F16":
			data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(v).Bits())
		default:
			data = append(data, 0)
		}
	}
	return safetensors.NewTensorDataFromBytes(name, m.dtype, m.shapes[name], data)
}

func (m *tiny) write(t testing.TB) string {
	dir := filepath.Join(t.TempDir(), "Tiny-Llama")
	shards, index := map[string][]*safetensors.TensorData{}, object{}
	for i, name := range slices.Sorted(maps.Keys(m.shapes)) {
		file := []string{shard1, shard2}[i%2]
		shards[file], index[name] = append(shards[file], m.tensor(name)), file
	}
	for file, tensors := range shards {
		data, err := io.ReadAll(safetensors.BuildPackedSafetensorsReader(tensors))
		require.NoError(t, err)
		put(t, dir, file, string(data))
	}
	for file, content := range map[string]object{
		"config.json":                  m.config,
		"tokenizer.json":               m.tokenizer,
		"tokenizer_config.json":        {"eos_token": "<|im_end|>", "chat_template": "{{ messages }}"},
		"model.safetensors.index.json": {"weight_map": index},
	} {
		data, err := json.Marshal(content)
		require.NoError(t, err)
		put(t, dir, file, string(data))
	}
	return dir
}

func put(t testing.TB, dir, name, content string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func read(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func readJSON(t testing.TB, path string, dst any) {
	require.NoError(t, json.Unmarshal([]byte(read(t, path)), dst))
}

func prepare(t *testing.T, src sdk.Source, dir string) (path string, stages []string) {
	t.Helper()
	path, err := checkpoint.Prepare(t.Context(), src, dir, func(stage string) { stages = append(stages, stage) })
	require.NoError(t, err)
	return path, stages
}

func toF16(t *testing.T, folder string) string {
	t.Helper()
	path, _ := prepare(t, sdk.Source{Path: folder, Type: "F16"}, t.TempDir())
	return path
}

func inspect(t *testing.T, src sdk.Source) checkpoint.Header {
	t.Helper()
	h, err := checkpoint.Inspect(src)
	require.NoError(t, err)
	return h
}

// requireRefused checks that Inspect fails with that kind, in a message that holds all the words.
func requireRefused(t *testing.T, src sdk.Source, kind sdk.ErrorKind, words ...string) {
	t.Helper()
	_, err := checkpoint.Inspect(src)
	var typed *sdk.Error
	require.ErrorAs(t, err, &typed)
	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
	require.Equal(t, kind, typed.Kind)
}
