package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"

	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

type files = map[string]string

func folder(t testing.TB, content files) *hf.Folder {
	dir, all := t.TempDir(), files{hf.ConfigFile: `{"model_type": "x"}`}
	maps.Copy(all, content)
	for name, text := range all {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	f, err := hf.Open(dir)
	require.NoError(t, err)
	return f
}

func load(t testing.TB, f *hf.Folder, size int) (*vocab.Vocab, sdk.Vocab) {
	vocab, info, err := tokenizer.Load(f, size)
	require.NoError(t, err)
	return vocab, info
}

func testdata(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	require.NoError(t, err)
	return string(data)
}

func encode(t *testing.T, vocab *vocab.Vocab, prompt ...sdk.Part) []int32 {
	ids, err := vocab.Tokenize(t.Context(), prompt)
	require.NoError(t, err)
	return ids
}

func decode(t *testing.T, vocab *vocab.Vocab, ids ...int32) string {
	pieces, err := vocab.Detokenize(t.Context(), ids)
	require.NoError(t, err)
	return string(bytes.Join(pieces, nil))
}

// agree compares ids with those that testdata/train_tokenizers.py recorded, and their bytes with the text.
// The subtests share the vocabulary, for the race detector.
func agree(t *testing.T, vocab *vocab.Vocab, kind string) {
	var reference struct {
		Texts []string
		IDs   map[string][][]int32
	}
	require.NoError(t, json.Unmarshal([]byte(testdata(t, "reference")), &reference))
	require.NotEmpty(t, reference.Texts)
	for i, text := range reference.Texts {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			ids := encode(t, vocab, sdk.Part{Text: text})
			require.Equal(t, reference.IDs[kind][i], ids, "%q", text)
			if want, ok := decoded(kind, text); ok {
				require.Equal(t, want, decode(t, vocab, ids...))
			}
		})
	}
}

// decoded returns what a pipeline makes of a text, where that is simple to say.
func decoded(kind, text string) (string, bool) {
	spaced := strings.ReplaceAll(text, "▁", " ")
	switch kind {
	case "qwen", "qwen35":
		return norm.NFC.String(text), true
	case "gemma":
		return spaced, true
	case "mistral", "pieces":
		return " " + strings.TrimPrefix(spaced, " "), kind == "pieces" || !strings.HasPrefix(text, "<think>")
	case "llama2":
		return " " + spaced, !strings.Contains(text, "<think>") && !strings.Contains(text, "(｜café｜)")
	}
	return text, true
}

var kinds = []string{"llama3", "qwen", "qwen35", "harmony", "phi4mini", "tekken", "digits", "llama2", "mistral", "gemma"}

func TestPipelinesAgreeWithHuggingFace(t *testing.T) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			vocab, _ := load(t, folder(t, files{hf.TokenizerFile: testdata(t, kind)}), 600)
			agree(t, vocab, kind)
		})
	}
}

func pieces(t testing.TB) string {
	data, err := os.ReadFile("testdata/tokenizer.model")
	require.NoError(t, err)
	return string(data)
}

func TestTokenizerModelAgreesWithSentencePiece(t *testing.T) {
	vocab, info := load(t, folder(t, files{"tokenizer.model": pieces(t), hf.ConfigFile: `{"model_type": "x", "eos_token_id": 2}`}), 600)
	require.Equal(t, sdk.Vocab{Size: 600, Control: []string{"<unk>", "<s>", "</s>", "[INST]"}, BOS: "<s>", EOS: "</s>", AddBOS: true}, info)
	agree(t, vocab, "pieces")
}

func TestFilesBesideTokenizerModel(t *testing.T) {
	for config, want := range map[string]string{
		`"legacy": false`: " a<|end|>b<x>c", `"legacy": true`: " a<|end|> b<x> c", `"add_prefix_space": false`: "a<|end|>b<x>c",
	} {
		f := folder(t, files{
			"tokenizer.model":       pieces(t),
			"added_tokens.json":     `{"<x>": 500, "<|end|>": 501}`,
			"tokenizer_config.json": `{` + config + `, "added_tokens_decoder": {"501": {"content": "<|end|>", "rstrip": true}}}`,
		})
		require.Subset(t, f.Files(), []string{"tokenizer.model", "added_tokens.json"})
		vocab, _ := load(t, f, 600)
		ids := encode(t, vocab, sdk.Part{Text: "a"}, sdk.Part{Control: "<|end|>"}, sdk.Part{Text: "\nb<x>c"})
		require.Subset(t, ids, []int32{500, 501})
		require.Equal(t, want, decode(t, vocab, ids...))
	}
}

func TestOtherFormatsAreRefusedByName(t *testing.T) {
	// A protocol buffer's later fields win, and a repeated message is merged.
	for _, c := range []struct{ name, content, want string }{
		{"tokenizer.model", pieces(t)[:3000], "truncated, or not a SentencePiece model"},
		{"tokenizer.model", "IQ== 0\nIg== 1\n", "not a SentencePiece model"},
		{"tokenizer.model", "version https://git-lfs.github.com/spec/v1", "git lfs pull"},
		{"tokenizer.model", pieces(t) + "\x12\x02\x18\x01", "is not BPE"},
		{"tokenizer.model", pieces(t) + "\x12\x03\x98\x02\x00", "no byte_fallback"},
		{"tokenizer.model", pieces(t) + "\x1a\x02\x20\x01", "normalizes text"},
		{"tekken.json", "{}", "tekken.json cannot take its place"},
		{"vocab.json", "{}", "vocab.json cannot take its place"},
	} {
		f := folder(t, files{c.name: c.content})
		require.True(t, f.HasTokenizer())
		_, _, err := tokenizer.Load(f, 600)
		require.ErrorContains(t, err, c.name)
		require.ErrorContains(t, err, c.want)
	}
}

func TestRealModel(t *testing.T) {
	dir := os.Getenv("TACHO_TEST_MODEL")
	if dir == "" {
		t.Skip("TACHO_TEST_MODEL must name the folder of HuggingFaceTB/SmolLM2-135M-Instruct; make test sets it")
	}
	f, err := hf.Open(dir)
	require.NoError(t, err)
	vocab, info := load(t, f, 49152)
	require.Len(t, info.Control, 17)
	info.Control = nil
	require.Equal(t, sdk.Vocab{Size: 49152, BOS: "<|im_start|>", EOS: "<|im_end|>"}, info)
	agree(t, vocab, "real")
}

// small has a special token that its merges spell, one that strips spaces, and one past its 12 embeddings.
const small = `{
	"added_tokens": [
		{"id": 5, "content": "<a>", "special": true},
		{"id": 6, "content": "<strip>", "special": true, "lstrip": true, "rstrip": true},
		{"id": 7, "content": "<end>"},
		{"id": 8, "content": "<｜é｜>", "special": true},
		{"id": 12, "content": "<image>", "special": true}],
	"normalizer": null,
	"pre_tokenizer": {"type": "ByteLevel", "use_regex": false},
	"model": {"type": "BPE", "ignore_merges": true,
		"vocab": {"a": 0, "<": 1, ">": 2, "Ġ": 3, "<a": 4, "<a>": 5}, "merges": ["< a", "<a >"]}}`

func TestControlTokens(t *testing.T) {
	vocab, info := load(t, folder(t, files{
		hf.TokenizerFile:        small,
		"tokenizer_config.json": `{"bos_token": "<a>", "eos_token": "<end>", "add_bos_token": true}`,
	}), 12)
	require.Equal(t, sdk.Vocab{
		Size: 12, Control: []string{"<a>", "<strip>", "<end>", "<｜é｜>"}, BOS: "<a>", EOS: "<end>", AddBOS: true,
	}, info)

	require.Equal(t, []int32{4, 2}, encode(t, vocab, sdk.Part{Text: "<a>"}))
	require.NotContains(t, encode(t, vocab, sdk.Part{Text: "<end>"}), int32(7))
	spaced := sdk.Part{Text: " a "}
	require.Equal(t, []int32{3, 0, 6, 0, 3, 5}, encode(t, vocab, spaced, sdk.Part{Control: "<strip>"}, spaced, sdk.Part{Control: "<a>"}))
	require.Equal(t, "<｜é｜>", decode(t, vocab, 8, 9, 10, 11), "unused ids spell nothing")
}

func TestOrdinaryTokensNamedByTheConfigStayText(t *testing.T) {
	vocab, info := load(t, folder(t, files{
		hf.TokenizerFile: small,
		hf.ConfigFile:    `{"model_type": "x", "bos_token_id": 1, "eos_token_id": 2}`,
	}), 12)
	require.Empty(t, info.BOS)
	require.Equal(t, []int32{1, 2}, encode(t, vocab, sdk.Part{Text: "<>"}))
}

func TestBadFiles(t *testing.T) {
	const (
		byteLevel = `{"type": "ByteLevel", "use_regex": false}`
		model     = `"type": "BPE"`
		added     = `"content": "<end>"`
	)
	before := func(step string) string {
		return `{"type": "Sequence", "pretokenizers": [` + step + `, ` + byteLevel + `]}`
	}
	split := func(regex, behavior string) string {
		return before(`{"type": "Split", "pattern": {"Regex": "` + regex + `"}, "behavior": "` + behavior + `"}`)
	}
	for _, c := range []struct{ old, with, want string }{
		{small, "", "the file is empty"},
		{"]}}", "", "truncated or malformed"},
		{`"a": 0`, `"a": "0"`, "wrong type"},
		{`"a": 0`, `"a": 9999999999`, "outside the model's vocab_size"},
		{`"id": 7`, `"id": -1`, "outside the model's vocab_size"},
		{`"< a", "<a >"`, "", "merges are empty"},
		{model, `"type": "Unigram"`, `"Unigram"`},
		{model, model + `, "dropout": 0.1`, "dropout"},
		{model, model + `, "end_of_word_suffix": "</w>"`, "end_of_word_suffix"},
		{"null", `{"type": "NFKC"}`, "normalizer NFKC"},
		{"null", `{"type": "Prepend", "prepend": "▁"}`, "normalizer Prepend"},
		{"null", `{"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]}`, "Lowercase after NFC"},
		{byteLevel, "null", "neither ByteLevel"},
		{byteLevel, `{"type": "Whitespace"}`, "pre-tokenizer Whitespace"},
		{byteLevel, `{"type": "Metaspace", "replacement": "▁"}`, "byte_fallback"},
		{byteLevel, before(`{"type": "Punctuation"}`), "pre-tokenizer Punctuation"},
		{byteLevel, split("a", "Contiguous"), "Contiguous"},
		{byteLevel, split("a(?=b)", "Isolated"), "a(?=b)"},
		{added, added + `, "single_word": true`, "single_word"},
	} {
		f := folder(t, files{hf.TokenizerFile: strings.Replace(small, c.old, c.with, 1)})
		_, _, err := tokenizer.Load(f, 12)
		require.ErrorContains(t, err, f.Path(hf.TokenizerFile), c.want)
		require.ErrorContains(t, err, c.want)
	}

	_, _, err := tokenizer.Load(folder(t, nil), 12)
	require.ErrorContains(t, err, "tokenizer.json: missing")
}
