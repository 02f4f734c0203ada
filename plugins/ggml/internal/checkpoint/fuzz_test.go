package checkpoint_test

import (
	"encoding/binary"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/fuzztest"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

// FuzzGGUF checks that a file is refused properly, or has sizes that can be planned with.
func FuzzGGUF(f *testing.F) {
	for _, changes := range []gguf.Metadata{
		{"tokenizer.chat_template": "{{ x }}", "general.sampling.temp": float32(0.6), "split.count": uint16(1)},
		{"x.attention.head_count_kv": []int32{0, 2, 0, 1}, "x.full_attention_interval": uint32(2), "x.attention.key_length": uint32(32)},
		{"x.expert_used_count": uint32(2), "x.feed_forward_length": uint32(8), "x.ssm.inner_size": uint32(8), "x.ssm.state_size": uint32(8)},
		{"x.pooling_type": uint32(4), "x.attention.causal": false, "x." + convert.SecondTypeKey: uint32(1)},
	} {
		file := smallGGUF(f, changes)
		f.Add(file)
		f.Add(strings.Replace(file, "\x01\x00\x00\x00\x00\x00\x00\x00w", "\x21\x00\x00\x00\x00\x00\x00\x00blk.1.ssm_a.ffn_up_exps.weight.ab", 1))
	}
	dir := f.TempDir()
	path := filepath.Join(dir, "m.gguf")
	f.Fuzz(func(t *testing.T, file string) {
		defer fuzztest.BoundMemory(t)()
		fuzztest.Put(t, dir, "m.gguf", file)
		h, err := checkpoint.Inspect(sdk.Source{Path: path})
		if fuzztest.Refused(t, err, path) {
			return
		}
		require.True(t, h.TrainedContext > 0 && h.VocabSize > 0 && bytesPerToken(h) >= 0 && utf8.ValidString(h.ChatTemplate))
		require.LessOrEqual(t, 2*h.Encoder.SecondType, h.VocabSize)
		require.LessOrEqual(t, h.WeightBytes, int64(len(file)))
		require.GreaterOrEqual(t, min(h.WeightBytes, h.Sizes.Input, h.Sizes.Output, int64(h.Sizes.FeedForward)), int64(0))
		for _, l := range h.Sizes.Layers {
			require.GreaterOrEqual(t, min(l.Weights, l.Experts, l.State), int64(0))
			require.LessOrEqual(t, l.Weights+l.Experts, h.WeightBytes)
		}
	})
}

// FuzzConversion changes a small file of a model, or the header of its weights. Either the folder is
// refused properly, or it converts to the model that Inspect described, with nothing on which libllama would abort.
func FuzzConversion(f *testing.F) {
	m := newTiny(f)
	m.config["rope_scaling"] = object{"type": "yarn", "factor": 4, "attention_factor": 1, "original_max_position_embeddings": 64}
	llama, bert, out := m.write(f), tinyBERT(f), f.TempDir()
	type file struct{ dir, name, content, tensors string }
	files := []file{
		{dir: llama, name: hf.ConfigFile}, {dir: llama, name: hf.TokenizerFile}, {dir: llama, name: shard1},
		{dir: bert, name: hf.ConfigFile}, {dir: bert, name: hf.TokenizerFile}, {dir: bert, name: "modules.json"},
	}
	for _, name := range []string{"qwen35-moe", "gemma4-per-layer", "gpt-oss-mxfp4", "glm4-moe", "phi3-longrope"} {
		files = append(files, file{dir: testmodel.WithTokenizer(f, reference.Named(f, name).Write(f)), name: hf.ConfigFile})
	}
	documents := make([]string, len(files))
	for i := range files {
		x := &files[i]
		x.content = read(f, filepath.Join(x.dir, x.name))
		if documents[i] = x.content; x.name == shard1 {
			end := 8 + binary.LittleEndian.Uint64([]byte(x.content))
			documents[i], x.tensors = x.content[8:end], x.content[end:]
		}
	}
	fuzztest.JSON(f, documents, func(t *testing.T, which int, changed string) {
		x := files[which]
		if x.tensors != "" {
			changed = string(binary.LittleEndian.AppendUint64(nil, uint64(len(changed)))) + changed + x.tensors
		}
		fuzztest.Put(t, x.dir, x.name, changed)
		defer fuzztest.Put(t, x.dir, x.name, x.content)
		before, err := checkpoint.Inspect(sdk.Source{Path: x.dir})
		if fuzztest.Refused(t, err, x.dir) {
			return
		}
		folder, err := hf.Open(x.dir)
		require.NoError(t, err)
		plan, err := convert.New(folder)
		require.NoError(t, err)
		var converted strings.Builder
		if fuzztest.Refused(t, plan.Write(t.Context(), &converted), x.dir) {
			return
		}
		fuzztest.Put(t, out, "m.gguf", converted.String())
		path := filepath.Join(out, "m.gguf")
		after := inspect(t, sdk.Source{Path: path})
		require.Equal(t, []any{before.Arch, before.TrainedContext, before.VocabSize, before.Encoder},
			[]any{after.Arch, after.TrainedContext, after.VocabSize, after.Encoder})
		requireLoadable(t, path)
	})
}

func requireLoadable(t *testing.T, path string) {
	f, err := gguf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	tokens := f.KeyValue("tokenizer.ggml.tokens").Strings()
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(tokens))), len(tokens), "two tokens have one spelling")
	for _, kv := range f.KeyValues() {
		if x, ok := kv.FloatOK(); ok {
			require.False(t, math.IsNaN(x) || math.IsInf(x, 0) || x == 0 && strings.HasSuffix(kv.Key, "freq_base"), kv.Key)
		} else if strings.HasSuffix(kv.Key, "_token_id") {
			require.Less(t, kv.Uint(), uint64(len(tokens)), kv.Key)
		}
	}
}
