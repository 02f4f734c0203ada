package checkpoint_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

// smallGGUF returns a file with a plausible header and one 32-byte tensor. A nil value removes a key.
func smallGGUF(t testing.TB, changes gguf.Metadata) string {
	return smallGGUFWith(t, changes, "w")
}

func smallGGUFWith(t testing.TB, changes gguf.Metadata, tensor string) string {
	meta := gguf.Metadata{
		"general.architecture":   "x",
		"tokenizer.ggml.tokens":  []string{"a", "b", "c"},
		"x.context_length":       uint32(512),
		"x.block_count":          uint32(4),
		"x.embedding_length":     uint32(64),
		"x.attention.head_count": uint32(8),
	}
	maps.Copy(meta, changes)
	maps.DeleteFunc(meta, func(_ string, v any) bool { return v == nil })
	var file strings.Builder
	require.NoError(t, gguf.Write(&file, meta, []gguf.Tensor{gguf.Floats(tensor, make([]float32, 8), 8)}))
	return file.String()
}

func fileOf(t *testing.T, content string) sdk.Source {
	return sdk.Source{Path: put(t, t.TempDir(), "m.gguf", content)}
}

func TestABadOriginalTokenizerIsRefused(t *testing.T) {
	for original, cause := range map[string]string{
		`{"more_ends": [3]}`: "names token 3", `{"respelled": {"5": "a"}}`: "names token 5", "{": "JSON",
		`{"tokenizer": {"added_tokens": [{"id": -1}]}}`: "names token -1", `{"tokenizer": {"model": {"type": "Unigram"}}}`: "Unigram",
	} {
		requireRefused(t, fileOf(t, smallGGUF(t, gguf.Metadata{
			"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.token_type": []int32{1, 1, 1}, "tokenizer.tacho.original": original,
		})), sdk.Invalid, cause)
	}
}

func TestARerankerWithoutItsTokenTypesIsRefused(t *testing.T) {
	reranker := func(types uint32) sdk.Source {
		return fileOf(t, smallGGUF(t, gguf.Metadata{
			"general.architecture": "bert", "bert.context_length": uint32(512), "bert.pooling_type": uint32(4), "tokenizer.ggml.token_type_count": types,
		}))
	}
	inspect(t, reranker(1))
	requireRefused(t, reranker(2), sdk.Unsupported, "wrong scores", "safetensors")
}

func TestWhatMakesAnEncoder(t *testing.T) {
	const unspecified = uint32(math.MaxUint32)
	for i, c := range []struct {
		pooling, causal any
		tensor          string
		want            llama.PoolingType
	}{
		{unspecified, true, "w", llama.PoolingTypeNone},
		{int32(-1), nil, "w", llama.PoolingTypeNone},
		{unspecified, true, "cls.output.weight", llama.PoolingTypeNone},
		{uint32(0), true, "cls.output.weight", llama.PoolingTypeNone},
		{nil, nil, "cls.output.weight", llama.PoolingTypeNone},
		{uint32(4), nil, "cls.output.weight", llama.PoolingTypeRank},
		{uint32(3), nil, "w", llama.PoolingTypeLast},
		{nil, false, "cls.weight", llama.PoolingTypeRank},
		{unspecified, false, "cls.output.weight", llama.PoolingTypeRank},
	} {
		file := smallGGUFWith(t, gguf.Metadata{"x.pooling_type": c.pooling, "x.attention.causal": c.causal}, c.tensor)
		require.Equal(t, c.want, inspect(t, fileOf(t, file)).Encoder.Pooling, "case %d", i)
	}
}

func TestGGUFHeader(t *testing.T) {
	src := fileOf(t, smallGGUF(t, gguf.Metadata{
		"tokenizer.chat_template": "{{ x }}",
		"general.sampling.temp":   float32(0.6),
		"general.sampling.top_k":  int32(0),
	}))
	require.EqualExportedValues(t, checkpoint.Header{
		Arch: "x", TrainedContext: 512, VocabSize: 3, ChatTemplate: "{{ x }}", WeightBytes: 32, Parameters: 8, Tensors: map[string]int64{"w": 32},
		Sampling: sdk.Sampling{Temperature: sdk.Some(0.6), TopK: sdk.Some(0)},
		Sizes:    offload.Model{Layers: slices.Repeat([]offload.Layer{{Caches: []offload.Cache{{K: 64, V: 64}}}}, 4), Output: 32, Width: 64, Heads: 8, Vocab: 3, WidestV: 64},
	}, inspect(t, src))
	require.Equal(t, sdk.Sampling{Temperature: sdk.Some(0.6), TopK: sdk.Some(0)}, inspect(t, src).Sampling)
}

// bytesPerToken is for a 16-bit cache of one sequence.
func bytesPerToken(h checkpoint.Header) int64 {
	return offload.Context{Parallel: 1, Length: 256, KBits: 16, VBits: 16}.CacheBytes(h.Sizes, 256) / 256
}

func TestKVBytesPerToken(t *testing.T) {
	for want, changes := range map[int64]gguf.Metadata{
		4 * 2 * 16 * 2: {"x.attention.head_count_kv": uint32(2)},
		3 * 16 * 2:     {"x.attention.head_count_kv": []int32{0, 2, 0, 1}},
		3 * 8 * 16 * 2: {"x.nextn_predict_layers": uint32(1)},
		4 * 8 * 40 * 2: {"x.attention.key_length": uint32(32)},
	} {
		require.Equal(t, want, bytesPerToken(inspect(t, fileOf(t, smallGGUF(t, changes)))), "%v", changes)
	}
}

func TestBadGGUFIsRefused(t *testing.T) {
	good := smallGGUF(t, nil)
	const huge = "\xff\xff\xff\xff\xff\xff\xff\x0f"
	for cause, content := range map[string]string{
		"the file is empty":          "",
		"git-lfs pointer":            "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
		`not a GGUF file: it begins`: "<!DOCTYPE html>",
		"truncated inside the GGUF":  good[:60],
		"truncated: tensor w":        good[:len(good)-1],
		"header: it claims":          good[:8] + huge + good[16:],
		"exceeds maximum":            good[:24] + huge + good[32:],
		"no general.architecture":    smallGGUF(t, gguf.Metadata{"general.architecture": nil}),
		"no x.context_length":        smallGGUF(t, gguf.Metadata{"x.context_length": "long"}),
		"no vocabulary":              smallGGUF(t, gguf.Metadata{"tokenizer.ggml.tokens": nil}),
		"template is not UTF-8":      smallGGUF(t, gguf.Metadata{"tokenizer.chat_template": "caf\xe9"}),
		"second_type_offset is 2":    smallGGUF(t, gguf.Metadata{"x.pooling_type": uint32(4), "x.tacho.second_type_offset": uint32(2)}),
		"must be named like":         smallGGUF(t, gguf.Metadata{"split.count": uint16(2)}),
	} {
		src := fileOf(t, content)
		requireRefused(t, src, sdk.Invalid, src.Path, cause)
	}
	requireRefused(t, fileOf(t, "GGUF\x09"+good[5:]), sdk.Unsupported, "m.gguf", "version 9")
	requireRefused(t, fileOf(t, smallGGUF(t, gguf.Metadata{"general.type": "adapter"})), sdk.Unsupported, "m.gguf", "adapter")
	requireRefused(t, sdk.Source{Path: filepath.Join(t.TempDir(), "gone.gguf")}, sdk.Invalid, "gone.gguf: missing")
}

func TestDamagedGGUFNeverPanics(t *testing.T) {
	good, dir := smallGGUF(t, nil), t.TempDir()
	for i := range len(good) {
		requireRefused(t, sdk.Source{Path: put(t, dir, "m.gguf", good[:i])}, sdk.Invalid, "m.gguf")
		h, err := checkpoint.Inspect(sdk.Source{Path: put(t, dir, "m.gguf", good[:i]+"\xff"+good[i+1:])})
		if err != nil {
			require.IsType(t, &sdk.Error{}, err)
		}
		require.GreaterOrEqual(t, bytesPerToken(h), int64(0))
	}
}

func TestTensorTypeNewerThanTheReaderIsLeftToLibllama(t *testing.T) {
	file := smallGGUF(t, nil)
	const info = "w\x01\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00" // the name, the rank and the length
	require.Contains(t, file, info+"\x00")
	require.EqualValues(t, 32, inspect(t, fileOf(t, strings.Replace(file, info+"\x00", info+"\x7f", 1))).WeightBytes)
}

func TestSplitGGUF(t *testing.T) {
	dir := t.TempDir()
	var parts []string
	for i := range 3 {
		content := smallGGUF(t, gguf.Metadata{"split.no": uint16(i), "split.count": uint16(3), "split.tensors.count": int32(3)})
		parts = append(parts, put(t, dir, fmt.Sprintf("Q4_0/m-%05d-of-00003.gguf", i+1), content))
	}
	for _, src := range []sdk.Source{{Path: parts[0]}, {Path: parts[2]}, {Path: dir}, {Path: dir, Type: "Q4_0"}} {
		require.EqualValues(t, 3*32, inspect(t, src).WeightBytes)
		path, stages := prepare(t, src, t.TempDir())
		require.Equal(t, parts[0], path)
		require.Empty(t, stages)
	}

	f, err := os.Create(parts[1])
	require.NoError(t, err)
	require.NoError(t, gguf.Write(f, nil, nil))
	require.NoError(t, f.Close())
	requireRefused(t, sdk.Source{Path: dir}, sdk.Invalid, "hold 2 tensors, not 3")
	require.NoError(t, os.Remove(parts[1]))
	requireRefused(t, sdk.Source{Path: dir}, sdk.Invalid, parts[1]+": missing", "part 2 of 3")
	require.NoError(t, os.Remove(parts[0]))
	requireRefused(t, sdk.Source{Path: parts[2]}, sdk.Invalid, parts[0]+": missing")
}

func TestChoosingInAFolder(t *testing.T) {
	dir := t.TempDir()
	requireRefused(t, sdk.Source{Path: dir}, sdk.Invalid, dir, "holds no model")
	for _, name := range []string{"m-BF16.gguf", "m.f16.gguf", "m-Q4_K_M.gguf", "m-IQ4_K_M.gguf", "mmproj-F16.gguf", "._m.f16.gguf"} {
		put(t, dir, name, smallGGUF(t, nil))
	}
	for typ, want := range map[string]string{"F16": "m.f16.gguf", "BF16": "m-BF16.gguf", "Q4_K_M": "m-Q4_K_M.gguf"} {
		path, _ := prepare(t, sdk.Source{Path: dir, Type: typ}, t.TempDir())
		require.Equal(t, filepath.Join(dir, want), path)
	}
	const all = "m-BF16.gguf, m-IQ4_K_M.gguf, m-Q4_K_M.gguf, m.f16.gguf"
	requireRefused(t, sdk.Source{Path: dir, Type: "Q4_K"}, sdk.Invalid, "no GGUF file of type Q4_K", all)
}

func TestFolderWithBothFormats(t *testing.T) {
	dir := newTiny(t).write(t)
	put(t, dir, "m-Q4_0.gguf", smallGGUF(t, nil))
	require.Equal(t, "x", inspect(t, sdk.Source{Path: dir, Type: "Q4_0"}).Arch)
	require.Equal(t, "llama", inspect(t, sdk.Source{Path: dir, Type: "Q8_0"}).Arch)
}
