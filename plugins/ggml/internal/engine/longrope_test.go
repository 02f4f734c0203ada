package engine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

func TestALongropeFollowsTheContext(t *testing.T) {
	const short, long = "[1, 1.5, 2, 2.5]", "[3, 5, 7, 9]"
	folder := func(short, long string) sdk.Source {
		config := fmt.Appendf(nil, `{"model_type": "phi3", "vocab_size": 32, "hidden_size": 64, "intermediate_size": 64,
			"num_hidden_layers": 1, "num_attention_heads": 8, "max_position_embeddings": 1024, "original_max_position_embeddings": 64,
			"rope_scaling": {"type": "longrope", "short_factor": %s, "long_factor": %s}}`, short, long)
		return sdk.Source{Path: testmodel.WithTokenizer(t, reference.Temp(t, config, "F16")), Type: "F16"}
	}
	serve := func(source sdk.Source, context int) (logprob float64) {
		b, err := openSpec(t, sdk.ModelSpec{Source: source, Context: context, KVTokens: 1024})
		require.NoError(t, err)
		r := &sdk.Request{Prompt: sdk.Prompt{{Tokens: []int32{3, 4, 5, 6, 7, 8}}}, MaxTokens: sdk.Some(1)}
		_, err = b.(sdk.Scorer).Score(t.Context(), r, sdk.Scoring{}, func(e sdk.Event) error {
			if scored, ok := e.(sdk.Scored); ok {
				logprob += scored.Logprob
			}
			return nil
		})
		require.NoError(t, err)
		return logprob
	}
	both := folder(short, long)
	within, past := serve(both, 64), serve(both, 65)
	require.NotEqual(t, within, past)
	require.Equal(t, []float64{serve(folder(short, short), 65), serve(folder(long, long), 64)}, []float64{within, past})

	file, err := toGGUF(t.Context(), openRequest(t, sdk.ModelSpec{}), both, native.Files{})
	require.NoError(t, err)
	layout := func(context int) string {
		m, err := loadModel(file, addOns{}, placement{}, native.Sizes{Context: context, Parallel: 1, KVTokens: 1024}, options{Threads: 1})
		require.NoError(t, err)
		defer m.free()
		return m.Layout()
	}
	require.NotEqual(t, layout(64), layout(65), "saved keys fit only one set of factors")
}
