package engine

import (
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

func TestAFileNamesItsInfillTokens(t *testing.T) {
	const one = 3 + 256 + 28
	spec := sdk.ModelSpec{Source: sdk.Source{Path: testmodel.LlamaWith(t, gguf.Metadata{
		"tokenizer.ggml.fim_pre_token_id": uint32(one), "tokenizer.ggml.suffix_token_id": uint32(one + 1), "tokenizer.ggml.fim_mid_token_id": uint32(one + 2),
	})}}
	want := sdk.InfillTokens{Prefix: "1", Suffix: "2", Middle: "3"}
	inspected, err := inspect(t.Context(), spec)
	require.NoError(t, err)
	require.Equal(t, want, inspected.Vocab.Infill)
	backend, err := openSpec(t, spec)
	require.NoError(t, err)
	require.Equal(t, want, backend.Info().Vocab.Infill)
	require.Subset(t, backend.Info().Vocab.Control, []string{"1", "2", "3"})
}
