package engine

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

func TestSuppressedTokensAreNeverWritten(t *testing.T) {
	const byteA, byteB, letterA, letterB = 3 + 'a', 3 + 'b', 260, 261
	suppressed := []int32{byteA, letterA, testmodel.VocabSize + 5}
	for id := int32(120); id < 250; id++ {
		suppressed = append(suppressed, id)
	}
	file := testmodel.LlamaWith(t, gguf.Metadata{"tokenizer.ggml.suppress_tokens": suppressed})
	either := sdk.Constraint{Kind: sdk.Regex, Source: "[ab]{40}"}
	for name, draft := range map[string]sdk.Draft{
		"no draft": {}, "n-grams": {NGram: true}, "a draft model that suppresses nothing": {Source: sdk.Source{Path: testmodel.Llama(t)}},
	} {
		t.Run(name, func(t *testing.T) {
			backend, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: file}, Draft: draft})
			require.NoError(t, err)
			for i, request := range []sdk.Request{
				{},
				{Sampling: sdk.Sampling{Temperature: sdk.Some(0.0)}},
				{Sampling: sdk.Sampling{LogitBias: map[int32]float64{letterA: 1000}}},
				{Constraint: either},
				{Constraint: either, Sampling: sdk.Sampling{LogitBias: map[int32]float64{byteB: math.Inf(-1), letterB: math.Inf(-1)}}},
			} {
				request.Prompt, request.MaxTokens, request.IgnoreEOS = sdk.Prompt{{Tokens: slices.Repeat([]int32{letterA, letterB}, 20)}}, sdk.Some(40), true
				request.Sampling.Seed = sdk.Some[uint64](1)
				var reply []int32
				_, err := backend.Generate(t.Context(), &request, func(e sdk.Event) error {
					delta, _ := e.(sdk.Delta)
					for _, token := range delta.Tokens {
						reply = append(reply, token.ID)
					}
					return nil
				})
				require.NoError(t, err)
				require.Len(t, reply, 40)
				for _, id := range reply {
					require.NotContains(t, suppressed, id, "request %d", i)
				}
			}
		})
	}
}

// withLastTokens writes a model whose last tokens are those words, and which names the last three for infill.
func withLastTokens(t *testing.T, words ...string) sdk.ModelSpec {
	tokens := []string{"<unk>", "<s>", "</s>"}
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
	}
	for r := 'Ā'; len(tokens) < testmodel.VocabSize-len(words); r++ {
		tokens = append(tokens, string(r))
	}
	const first = uint32(testmodel.VocabSize - 3)
	return sdk.ModelSpec{Source: sdk.Source{Path: testmodel.LlamaWith(t, gguf.Metadata{
		"tokenizer.ggml.tokens":           append(tokens, words...),
		"tokenizer.ggml.fim_pre_token_id": first, "tokenizer.ggml.suffix_token_id": first + 1, "tokenizer.ggml.fim_mid_token_id": first + 2,
	})}}
}

func TestAFileNamesItsInfillTokens(t *testing.T) {
	for _, c := range []struct {
		words   []string
		infills bool
	}{
		{[]string{"<a>", "<b>", "<c>"}, true},
		{[]string{"▁<PRE>", "▁<SUF>", "▁<MID>"}, true},
		{[]string{"cons", "▁word", "<c>"}, false},
		{[]string{"<unused60>", "<unused62>", "<unused61>"}, false},
	} {
		spec, want := withLastTokens(t, c.words...), sdk.InfillTokens{}
		inspected, err := inspect(t.Context(), spec)
		require.NoError(t, err)
		backend, err := openSpec(t, spec)
		require.NoError(t, err)
		if control := backend.Info().Vocab.Control; c.infills {
			want = sdk.InfillTokens{Prefix: c.words[0], Suffix: c.words[1], Middle: c.words[2]}
			require.Subset(t, control, c.words)
		} else {
			require.NotContains(t, control, c.words[0])
		}
		require.Equal(t, want, inspected.Vocab.Infill)
		require.Equal(t, want, backend.Info().Vocab.Infill)
	}
}

// Clients write Code Llama's tokens with a plain space, and count on the tokenizer to merge them.
func TestCodeLlamasRawPromptsKeepTheirTokens(t *testing.T) {
	backend, err := openSpec(t, withLastTokens(t, "▁<", "▁<P", "▁<PR", "▁<PRE", "▁<PRE>", "▁<SUF>", "▁<MID>"))
	require.NoError(t, err)
	ids, err := backend.(sdk.Tokenizer).Tokenize(t.Context(), sdk.Prompt{{Text: " <PRE>"}})
	require.NoError(t, err)
	require.Equal(t, []int32{testmodel.VocabSize - 3}, ids)
}
