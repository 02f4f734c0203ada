package checkpoint_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

const tinyTokenizers = "../../../exl/internal/tokenizer/testdata"

func tinyTokenizer(t *testing.T, name string) string {
	return read(t, filepath.Join(tinyTokenizers, name+".json"))
}

type tokenized[T any] struct {
	Texts []string
	IDs   map[string][][]T
}

func readTokenized[T any](t *testing.T) (reference tokenized[T]) {
	require.NoError(t, json.Unmarshal([]byte(tinyTokenizer(t, "reference")), &reference))
	require.NotEmpty(t, reference.Texts)
	return reference
}

func TestConvertedVocabulariesAreTheOriginals(t *testing.T) {
	reference := readTokenized[int32](t)
	delete(reference.IDs, "real") // SmolLM2's has a test of its own.
	for kind, want := range reference.IDs {
		t.Run(kind, func(t *testing.T) {
			dir := newTiny(t).write(t)
			if kind == "pieces" {
				require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
				put(t, dir, "tokenizer.model", read(t, filepath.Join(tinyTokenizers, "tokenizer.model")))
			} else {
				put(t, dir, "tokenizer.json", tinyTokenizer(t, kind))
			}
			file := toF16(t, dir)
			library := llama.ModelGetVocab(testmodel.Load(t, file))
			vocab, _ := inspect(t, sdk.Source{Path: file}).Tokenizer.Converted(640, func(text string) (ids []int32) {
				for _, id := range llama.Tokenize(library, text, false, false) {
					ids = append(ids, int32(id))
				}
				return ids
			})
			for i, text := range reference.Texts {
				require.Equal(t, want[i], vocab.EncodeFirst(text), "%q", text)
			}
		})
	}
}

func TestAnotherConvertersFileIsSplitExactly(t *testing.T) {
	reference := readTokenized[int32](t)
	for _, kind := range []string{"tekken", "phi4mini"} {
		dir := newTiny(t).write(t)
		put(t, dir, "tokenizer.json", tinyTokenizer(t, kind))
		plain := strings.Replace(read(t, toF16(t, dir)), tokenizer.OriginalKey, strings.ToUpper(tokenizer.OriginalKey), 1)
		tokens, control := make([]vocab.Token, 640), 451 // The script adds three after its 451 others.
		for i := range 3 {
			tokens[control+i].Control = true
		}
		encode := inspect(t, fileOf(t, plain)).Tokenizer.Apply(tokens, nil)
		for i, text := range reference.Texts {
			require.Equal(t, reference.IDs[kind][i], encode(text), "%s: %q", kind, text)
		}
	}
}

// Other programs have only GGUF's own keys.
func TestLibllamaAloneReadsAConvertedVocabulary(t *testing.T) {
	reference := readTokenized[llama.Token](t)
	for _, kind := range []string{"llama2", "gemma", "qwen", "qwen35", "harmony", "phi4mini"} {
		t.Run(kind, func(t *testing.T) {
			dir := newTiny(t).write(t)
			put(t, dir, "tokenizer.json", tinyTokenizer(t, kind))
			vocab := llama.ModelGetVocab(testmodel.Load(t, toF16(t, dir)))
			compared := 0
			for i, text := range reference.Texts {
				// libllama composes no characters, and treats combining marks, added tokens and harmony's whole words differently.
				if !strings.ContainsAny(text, "\u0301\u212b<") && (kind != "harmony" || text != "unmerged") {
					require.Equal(t, reference.IDs[kind][i], llama.Tokenize(vocab, text, false, false), "%q", text)
					compared++
				}
			}
			require.Greater(t, compared, 10)
		})
	}
}

func TestTokensThatGGUFCannotSpellAreKept(t *testing.T) {
	const size = 640
	m := newTiny(t)
	require.NoError(t, json.Unmarshal([]byte(tinyTokenizer(t, "gemma")), &m.tokenizer))
	m.tokenizer["model"].(object)["vocab"].(object)["\x00"] = 630
	for id, text := range map[int]string{631: "[PAD639]", 632: "x▁y", 633: "x y"} {
		m.tokenizer["added_tokens"] = append(m.tokenizer["added_tokens"].([]any), object{"id": id, "content": text})
	}
	file := toF16(t, m.write(t))
	require.EqualValues(t, size, llama.VocabNTokens(llama.ModelGetVocab(testmodel.Load(t, file))))

	header, err := checkpoint.Inspect(sdk.Source{Path: file})
	require.NoError(t, err)
	vocab, _ := header.Tokenizer.Converted(size, nil)
	require.Equal(t, []int32{630, 631, 632, 633}, vocab.Encode("\x00[PAD639]x▁yx y"))
	require.Empty(t, vocab.Token(639).Piece)
}

func TestAnyModelMayBeCalledPhi3(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my-Phi3-tune")
	require.NoError(t, os.Rename(newTiny(t).write(t), dir))
	require.EqualValues(t, 640, llama.VocabNTokens(llama.ModelGetVocab(testmodel.Load(t, toF16(t, dir)))))
}
