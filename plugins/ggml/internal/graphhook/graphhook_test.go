package graphhook

import (
	"math"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/sample"
)

func TestMain(m *testing.M) { libstest.Main(m) }

// logits returns a row for each token: all but the last four in one batch, and those one by one.
func logits(t *testing.T, model llama.Model, tokens []llama.Token, hook func(*llama.ContextParams) *Hook) (rows [][]float32) {
	params := abi.ContextDefaultParams()
	params.NCtx, params.NThreads, params.NThreadsBatch = 256, 2, 2
	if hook != nil {
		defer hook(&params).Close()
	}
	params.KVUnified = 1 // As in the engine. From 1.0.0 on, it changes attention's form.
	context, err := abi.InitFromModel(model, params)
	require.NoError(t, err)
	defer func() { require.NoError(t, llama.Free(context)) }()
	batch := llama.BatchInit(int32(len(tokens)), 0, 1)
	defer func() { require.NoError(t, llama.BatchFree(batch)) }()
	for position, token := range tokens {
		require.NoError(t, batch.Add(token, llama.Pos(position), []llama.SeqId{0}, true))
		if position < len(tokens)-5 {
			continue
		}
		status, _ := llama.Decode(context, batch)
		require.Zero(t, status)
		for i := range batch.NTokens {
			row, _ := llama.GetLogitsIth(context, i, int(llama.VocabNTokens(llama.ModelGetVocab(model))))
			rows = append(rows, slices.Clone(row))
		}
		batch.NTokens = 0
	}
	return rows
}

// divergence is the mean Kullback-Leibler divergence of the rows from the reference's.
func divergence(reference, rows [][]float32) (mean float64) {
	for i, want := range reference {
		wantNorm, gotNorm := sample.LogSumExp(want), sample.LogSumExp(rows[i])
		for id := range want {
			p := float64(want[id]) - wantNorm
			mean += math.Exp(p) * (p - float64(rows[i][id]) + gotNorm) / float64(len(rows))
		}
	}
	return mean
}

// requireHook asks the processor itself, so that a lost hook cannot pass for a machine that never had one.
func requireHook(t *testing.T) {
	if !isa.AVX2.Runs() {
		t.Skip("this processor has no AVX2")
	}
	require.NoError(t, Incompatibility())
	require.True(t, Supported())
}

func TestKernelsAgreeWithGGML(t *testing.T) {
	requireHook(t)
	claimed := map[int32]int{}
	count := purego.NewCallback(func(node *tensor, ask, hook uintptr) uintptr {
		before := node.op
		if purego.SyscallN(filterC, uintptr(unsafe.Pointer(node)), ask, hook); node.op != before {
			claimed[before]++
		}
		return 0
	})
	counting := func(params *llama.ContextParams) *Hook {
		hook := Install(params)
		params.CbEval = count
		return hook
	}
	original := testmodel.Load(t, testmodel.Real(t, "F16"))
	tokens := llama.Tokenize(llama.ModelGetVocab(original),
		"The ferry left the harbour at dawn with 12 passengers, two goats and a crate of plum jam. By noon the wind had turned.", false, false)
	exact := logits(t, original, tokens, nil)
	require.Less(t, divergence(exact, logits(t, original, tokens, Install)), 1e-4, "F16")
	for _, weights := range []string{"Q8_0", "Q4_0"} {
		clear(claimed)
		model := testmodel.Load(t, testmodel.Real(t, weights))
		stock, ours := logits(t, model, tokens, nil), logits(t, model, tokens, counting)
		// Two graphs of 30 layers: the batch's, and the one that single tokens reuse.
		require.Equal(t, map[int32]int{opAttention: 2 * 30, opProduct: 2 * (7*30 + 1)}, claimed)
		t.Logf("%s from F16: stock %.4f, ours %.4f", weights, divergence(exact, stock), divergence(exact, ours))
		// Both round activations to 8 bits, and differ by that rounding error.
		require.Less(t, divergence(stock, ours), 0.015, weights)
		require.Less(t, divergence(exact, ours), 1.1*divergence(exact, stock)+0.003, weights)
	}
}
