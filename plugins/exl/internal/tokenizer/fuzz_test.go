package tokenizer_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/fuzztest"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

const mixedText = " It's 1234 <think>cafe\u0301\r\n\n  日本 😀\x00<s></s><a><|im_end|>"

// asText returns a text's tokens, which must be in the vocabulary and hold no control token.
func asText(t *testing.T, vocab *vocab.Vocab, info sdk.Vocab, text string) []int32 {
	ids := encode(t, vocab, sdk.Part{Text: text})
	decode(t, vocab, ids...)
	for _, control := range info.Control {
		require.NotContains(t, ids, encode(t, vocab, sdk.Part{Control: control})[0], control)
	}
	return ids
}

func FuzzFile(f *testing.F) {
	model := folder(f, nil)
	fuzztest.JSON(f, []string{small, testdata(f, "digits"), testdata(f, "qwen"), testdata(f, "llama2"), testdata(f, "mistral")}, func(t *testing.T, _ int, changed string) {
		fuzztest.Put(t, model.Dir, hf.TokenizerFile, changed)
		if vocab, info, err := tokenizer.Load(model, 600); !fuzztest.Refused(t, err, model.Path(hf.TokenizerFile)) {
			asText(t, vocab, info, mixedText)
		}
	})
}

func FuzzTokenizerModel(f *testing.F) {
	model := folder(f, files{"tokenizer.model": pieces(f)})
	f.Add(pieces(f))
	f.Add(pieces(f)[100:])
	f.Fuzz(func(t *testing.T, changed string) {
		fuzztest.Put(t, model.Dir, "tokenizer.model", changed)
		if vocab, info, err := tokenizer.Load(model, 600); !fuzztest.Refused(t, err, model.Path("tokenizer.model")) {
			asText(t, vocab, info, mixedText)
		}
	})
}

func FuzzTextReadsBack(f *testing.F) {
	vocabs, info := make([]*vocab.Vocab, len(kinds)), make([]sdk.Vocab, len(kinds))
	for i, kind := range kinds {
		vocabs[i], info[i] = load(f, folder(f, files{hf.TokenizerFile: testdata(f, kind)}), 600)
		for _, text := range append(strings.SplitAfter(mixedText, " "), mixedText, "a\xff\xe6\x97") {
			f.Add(uint8(i), text)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		i := int(which) % len(kinds)
		ids := asText(t, vocabs[i], info[i], text)
		if want, ok := decoded(kinds[i], text); ok && text != "" && utf8.ValidString(text) {
			require.Equal(t, want, decode(t, vocabs[i], ids...))
		}
	})
}
