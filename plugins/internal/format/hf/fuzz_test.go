package hf_test

import (
	"maps"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/fuzztest"
)

// FuzzFolder changes one of a folder's small files.
func FuzzFolder(f *testing.F) {
	const size = 6
	valid := files{
		"config.json": `{"architectures": ["x"], "bos_token_id": 3, "eos_token_id": [4, 0], "quantization_config": {"quant_method": "exl3"},
			"rope_scaling": {"type": "linear", "factor": 2}}`,
		"generation_config.json":       `{"eos_token_id": 1, "top_k": 50.0, "temperature": 0.5}`,
		"tokenizer_config.json":        `{"bos_token": {"content": "<s>"}, "eos_token": "b", "add_bos_token": true, "chat_template": [{"name": "default", "template": "a"}]}`,
		"model.safetensors.index.json": `{"weight_map": {"x": "a.safetensors"}}`,
		"tokenizer.json": `{"added_tokens": [{"id": 3, "content": "<s>", "special": true}, {"id": 4, "content": "</s>"}],
			"post_processor": {"type": "Sequence", "processors": [{"single": [{"SpecialToken": {"id": "<s>"}}]}]},
			"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"], "b a"]}}`,
	}
	names, dir := slices.Sorted(maps.Keys(valid)), f.TempDir()
	var documents []string
	for _, name := range names {
		documents = append(documents, valid[name])
	}
	read := func() (*hf.Folder, *hf.Vocabulary, error) {
		folder, err := hf.Open(dir)
		if err != nil {
			return nil, nil, err
		}
		if _, err := folder.Rope(hf.Rope{}); err != nil {
			return nil, nil, err
		}
		tokenizer, err := folder.Tokenizer()
		if err != nil {
			return nil, nil, err
		}
		v, err := tokenizer.Vocabulary(size)
		return folder, v, err
	}
	for name, content := range valid {
		fuzztest.Put(f, dir, name, content)
	}
	fuzztest.JSON(f, documents, func(t *testing.T, which int, changed string) {
		fuzztest.Put(t, dir, names[which], changed)
		defer fuzztest.Put(t, dir, names[which], documents[which])
		folder, v, err := read()
		if fuzztest.Refused(t, err, dir) {
			return
		}
		_, again, _ := read()
		require.Equal(t, v, again, "the order of a map decides")
		require.True(t, utf8.ValidString(folder.ChatTemplate))
		require.True(t, v.BOS >= -1 && v.BOS < size && (v.BOS >= 0 || !v.AddBOS))
		for _, id := range v.EOS {
			require.True(t, id >= 0 && id < size)
		}
		seen := map[string]bool{}
		for _, token := range v.Tokens {
			require.False(t, seen[token.Text], "two tokens spell %q", token.Text)
			seen[token.Text] = token.Text != ""
		}
	})
}
