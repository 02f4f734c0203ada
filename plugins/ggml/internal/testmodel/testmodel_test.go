package testmodel_test

import (
	"math"
	"slices"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func TestMain(m *testing.M) { libstest.Main(m) }

func TestRandomModelsRememberEarlyTokens(t *testing.T) {
	for name, c := range map[string]struct {
		write     func(testing.TB) string
		window    int
		recurrent bool
	}{
		"gemma3": {write: testmodel.Gemma3, window: testmodel.Window},
		"mamba":  {write: testmodel.Mamba, recurrent: true},
	} {
		t.Run(name, func(t *testing.T) {
			model := testmodel.Load(t, c.write(t))
			vocab := llama.ModelGetVocab(model)
			require.EqualValues(t, c.window, llama.ModelNSWA(model))
			require.Equal(t, c.recurrent, llama.ModelIsRecurrent(model))
			require.EqualValues(t, testmodel.Context, llama.ModelNCtxTrain(model))
			require.EqualValues(t, testmodel.VocabSize, llama.VocabNTokens(vocab))
			require.True(t, llama.VocabIsEOG(vocab, testmodel.EOS))

			// The change lies further back than all the window layers together can see.
			tokens := llama.Tokenize(vocab, "Once upon a time, in a café far away, 3 small models tried to recall how this began.", true, false)
			require.EqualValues(t, testmodel.BOS, tokens[0])
			require.Greater(t, len(tokens), 5*testmodel.Window)
			other := slices.Clone(tokens)
			other[1]++

			a, b := testmodel.Logits(t, model, tokens), testmodel.Logits(t, model, other)
			var moved float64
			for i := range a {
				require.Less(t, math.Abs(float64(a[i])), 10.0)
				moved = max(moved, math.Abs(float64(a[i]-b[i])))
			}
			t.Logf("the first token moves the last logits by %.3f", moved)
			require.Greater(t, moved, 0.05)
		})
	}
}

func TestArchitecturesHaveTheirWindowAndContext(t *testing.T) {
	for _, name := range []string{"gemma4-dense", "gemma4-moe", "gpt-oss-moe"} {
		model := testmodel.Load(t, testmodel.Architecture(t, name))
		require.EqualValues(t, testmodel.ArchitectureWindow, llama.ModelNSWA(model), name)
		require.EqualValues(t, testmodel.ArchitectureContext, llama.ModelNCtxTrain(model), name)
		logits := testmodel.Logits(t, model, []llama.Token{3, 4, 5})
		require.Greater(t, slices.Max(logits)-slices.Min(logits), float32(2), name)
	}
}

func TestRealModelKnowsAFact(t *testing.T) {
	model := testmodel.Load(t, testmodel.Real(t, "Q8_0"))
	tokens := llama.Tokenize(llama.ModelGetVocab(model), "The capital of France is Paris", false, false)
	last := len(tokens) - 1
	logits := testmodel.Logits(t, model, tokens[:last])
	require.EqualValues(t, tokens[last], slices.Index(logits, slices.Max(logits)))
}
