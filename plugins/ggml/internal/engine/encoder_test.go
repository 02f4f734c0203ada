package engine

import (
	"slices"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

// pooledAlone is libllama's own vector for a text, from one batch in a fresh context.
func pooledAlone(t *testing.T, weights llama.Model, text string) []float32 {
	ids := llama.Tokenize(llama.ModelGetVocab(weights), text, true, false)
	params := abi.ContextDefaultParams()
	params.NCtx, params.NBatch, params.NUbatch = testmodel.Context, testmodel.Context, testmodel.Context
	params.NThreads, params.NThreadsBatch, params.Embeddings = 1, 1, 1
	params.FlashAttentionType = llama.FlashAttentionTypeDisabled
	context, err := abi.InitFromModel(weights, params)
	require.NoError(t, err)
	defer func() { require.NoError(t, llama.Free(context)) }()
	status, _ := llama.Decode(context, llama.BatchGetOne(ids))
	require.Zero(t, status)
	vector, _ := llama.GetEmbeddingsSeq(context, 0, llama.ModelNEmbd(weights))
	require.Equal(t, llama.Token(testmodel.EOS), ids[len(ids)-1])
	normalize(vector)
	return slices.Clone(vector)
}

func TestDecoderThatPools(t *testing.T) {
	// The long text takes several batches where the last token is pooled.
	texts := []string{"tea", "</s> stays text", strings.Repeat("plum jam, 12 jars. ", 30), "a kettle"}
	for _, pooling := range []llama.PoolingType{llama.PoolingTypeLast, llama.PoolingTypeMean} {
		spec := sdk.ModelSpec{Source: sdk.Source{Path: testmodel.Qwen3Embedding(t, pooling)}, Devices: []string{"cpu"}, Context: 1000, Parallel: 7}
		info, err := Plugin().Inspect(t.Context(), spec)
		require.NoError(t, err)
		require.Equal(t, sdk.Abilities{FairShare: true, Embedder: true, TokenPrompts: true, Stats: true}, info.Abilities)
		b, err := openSpec(t, spec)
		require.NoError(t, err)

		request := &sdk.EmbedRequest{}
		for _, text := range texts {
			request.Inputs = append(request.Inputs, sdk.Part{Text: text})
		}
		got, err := b.(sdk.Embedder).Embed(t.Context(), request)
		require.NoError(t, err)
		oracle := testmodel.Load(t, spec.Source.Path)
		for i, text := range texts {
			require.InDeltaSlice(t, pooledAlone(t, oracle, text), got.Vectors[i], 0.002, "pooling %d of text %d", pooling, i)
		}

		_, err = b.(sdk.Embedder).Embed(t.Context(), &sdk.EmbedRequest{Inputs: []sdk.Part{{Text: strings.Repeat("é", 1<<20)}}})
		require.ErrorContains(t, err, "2097152 bytes > 64000")
	}
}

func TestEncoderRefusesWhatItCannotUse(t *testing.T) {
	source := sdk.Source{Path: testmodel.Qwen3Embedding(t, llama.PoolingTypeLast)}
	for cause, spec := range map[string]sdk.ModelSpec{
		"remove the draft block": {Draft: sdk.Draft{NGram: true}},
		"neither adapters":       {Options: sdk.Values{"adapters": []any{"lora.gguf"}}},
	} {
		spec.Source = source
		_, err := Plugin().Inspect(t.Context(), spec)
		require.ErrorContains(t, err, cause)
	}
}

func TestAnEncodersContextEndsWithItsPositions(t *testing.T) {
	info, err := Plugin().Inspect(t.Context(), sdk.ModelSpec{
		Source: sdk.Source{Path: testmodel.Qwen3Embedding(t, llama.PoolingTypeLast)}, Context: 8 * testmodel.Context,
	})
	require.NoError(t, err)
	require.Equal(t, testmodel.Context, info.Context)
}
