package engine

import (
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

func adapterSpec(model string, adapters ...string) sdk.ModelSpec {
	return sdk.ModelSpec{Source: sdk.Source{Path: model}, Context: 256, Parallel: 8, Options: sdk.Values{"adapters": adapters}}
}

// farthest is the largest distance of a reply's tokens from a model's logits.
func farthest(t *testing.T, model string, prompt []int32, r reply) (worst float64) {
	require.NoError(t, r.err)
	require.NotEmpty(t, r.tokens)
	oracle, history := checker{t: t, oracle: testmodel.Load(t, model)}, slices.Clone(prompt)
	for _, token := range r.tokens {
		worst, history = max(worst, distance(token, oracle.fresh(history))), append(history, token.ID)
	}
	return worst
}

func TestAdaptersMatchMergedWeights(t *testing.T) {
	b, err := openSpec(t, adapterSpec(testmodel.Llama(t), testmodel.Adapter(t, 0), testmodel.Adapter(t, 1)))
	require.NoError(t, err)
	require.Equal(t, []string{"adapter", "adapter-2"}, b.Info().Adapters)
	choices, prompt := [][]float32{{0, 0}, {1, 0}, {0, 1}, {0.5, -1}}, tokens(1, 40)
	for _, cached := range []int{0, len(prompt) - 1} {
		replies := make([]reply, len(choices))
		var all sync.WaitGroup
		for i, scales := range choices {
			chosen := []sdk.Adapter{{ID: 0, Scale: float64(scales[0])}, {ID: 1, Scale: float64(scales[1])}}
			all.Go(func() { replies[i] = generate(t, b, 8, sdk.Prompt{{Tokens: prompt}}, chosen...) })
		}
		all.Wait()
		for i, scales := range choices {
			require.Equal(t, sdk.Some(cached), replies[i].usage.Cached)
			require.Less(t, farthest(t, testmodel.Llama(t, scales...), prompt, replies[i]), tolerance, scales)
			require.Greater(t, farthest(t, testmodel.Llama(t, choices[(i+1)%len(choices)]...), prompt, replies[i]), 25*tolerance, scales)
		}
	}
}

// Tacho's kernels take the base model's products, and the adapter's are added to them.
func TestAdaptersOnQuantizedWeights(t *testing.T) {
	for _, weights := range []llama.Ftype{llama.FtypeMostlyQ8_0, llama.FtypeMostlyQ4_0} {
		model, params := filepath.Join(t.TempDir(), "model.gguf"), llama.ModelQuantizeDefaultParams()
		params.Ftype, params.NThread = weights, 1
		require.Zero(t, llama.ModelQuantize(testmodel.Llama(t), model, &params))
		logprobs := func(stock bool, scale float64) sdk.Token {
			spec := adapterSpec(model, testmodel.Adapter(t, 0))
			spec.Options["stock_kernels"] = stock
			b, err := openSpec(t, spec)
			require.NoError(t, err)
			r := generate(t, b, 1, sdk.Prompt{{Tokens: tokens(1, 40)}}, sdk.Adapter{Scale: scale})
			require.NoError(t, r.err)
			return r.tokens[0]
		}
		stock := make([]float32, testmodel.VocabSize)
		for _, candidate := range logprobs(true, 1).Top {
			stock[candidate.ID] = float32(candidate.Logprob)
		}
		// Both round activations to 8 bits, and differ by that rounding error.
		require.Less(t, distance(logprobs(false, 1), stock), 0.1)
		require.Greater(t, distance(logprobs(false, 0), stock), 0.5)
	}
}

func TestAdaptersThatDoNotFit(t *testing.T) {
	adapter, model := testmodel.Adapter(t, 0), testmodel.Llama(t)
	for message, files := range map[string][2]string{
		"is a trained norm":              {model, testmodel.AdapterWithNorm(t)},
		"not within the file bounds":     {model, truncated(t, testmodel.Adapter(t, 0))},
		"arch mismatch":                  {testmodel.Gemma3(t), adapter},
		"incorrect shape":                {testmodel.Real(t, "Q8_0"), adapter},
		"general.type to be 'adapter'":   {model, model},
		"neither a GGUF file nor a PEFT": {model, "adapters_test.go"},
		"adapter_config.json: missing":   {model, t.TempDir()},
	} {
		err := prepareSpec(t, adapterSpec(files[0], files[1]))
		require.ErrorContains(t, err, "the adapter "+files[1])
		require.ErrorContains(t, err, message)
	}
}
