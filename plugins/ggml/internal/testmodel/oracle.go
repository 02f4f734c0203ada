package testmodel

import (
	"runtime"
	"slices"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
)

var noDevices = []llama.GGMLBackendDevice{0}

// Load loads a model on the CPU until the test ends.
func Load(t testing.TB, path string) llama.Model {
	t.Helper()
	params := llama.ModelDefaultParams()
	// With a GPU in its list, libllama would compute large batches there even with no layer on it.
	require.NoError(t, params.SetDevices(noDevices))
	params.UseExtraBufts = 0 // Tacho's kernels take weights as they are stored.
	model, err := llama.ModelLoadFromFile(path, params)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, llama.ModelFree(model)) })
	return model
}

// Logits returns the logits that follow the tokens, computed in one batch in a fresh context.
func Logits(t testing.TB, model llama.Model, tokens []llama.Token, adapters ...llama.AdapterLora) []float32 {
	t.Helper()
	params := abi.ContextDefaultParams()
	params.NCtx, params.NBatch = uint32(len(tokens)), uint32(len(tokens))
	params.NThreads, params.NThreadsBatch = 1, 1
	params.FlashAttentionType = llama.FlashAttentionTypeDisabled // it may sum in 16 bits
	ctx, err := abi.InitFromModel(model, params)
	require.NoError(t, err)
	defer func() { require.NoError(t, llama.Free(ctx)) }()
	if len(adapters) > 0 {
		require.Zero(t, llama.SetAdaptersLora(ctx, adapters, slices.Repeat([]float32{1}, len(adapters))))
	}

	var pinner runtime.Pinner // the batch points into tokens
	pinner.Pin(&tokens[0])
	defer pinner.Unpin()
	status, err := llama.Decode(ctx, llama.BatchGetOne(tokens))
	require.NoError(t, err)
	require.Zero(t, status)
	logits, err := llama.GetLogitsIth(ctx, -1, int(llama.VocabNTokens(llama.ModelGetVocab(model))))
	require.NoError(t, err)
	return slices.Clone(logits)
}
