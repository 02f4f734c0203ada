package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// opened loads a model, and returns it as the scheduler has it too.
func opened(t *testing.T, spec sdk.ModelSpec) (p *prepared, b sdk.Backend, m sched.Model) {
	native.WrapModel = func(loaded sched.Model) sched.Model {
		m = loaded
		return m
	}
	defer func() { native.WrapModel = nil }()
	r := request(t, spec)
	ready, err := prepare(t.Context(), r, native.Files{})
	require.NoError(t, err)
	defer ready.Close()
	b, err = ready.Load(t.Context(), r)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close(t.Context())) })
	return ready.(*prepared), b, m
}

func TestALongropeFollowsTheContext(t *testing.T) {
	const short, long = "[1, 1.5, 2, 2.5]", "[3, 5, 7, 9]"
	serve := func(short, long string, context int) (logprob float64, layout string) {
		source := sdk.Source{Path: tinyModel(t, "Phi3", `"model_type": "phi3", "head_dim": 8, "original_max_position_embeddings": 64,
			"rope_scaling": {"type": "longrope", "short_factor": `+short+`, "long_factor": `+long+`}, `+smallest, testmodel.Options{})}
		p, b, m := opened(t, sdk.ModelSpec{Source: source, Draft: sdk.Draft{Source: source}, Context: context})
		require.Equal(t, p.sources[0].Model.Ropes, p.sources[1].Model.Ropes, "the draft model follows it too")
		r := &sdk.Request{Prompt: sdk.Prompt{{Tokens: []int32{3, 4, 5, 6, 7, 8}}}, MaxTokens: sdk.Some(1)}
		_, err := b.(sdk.Scorer).Score(t.Context(), r, sdk.Scoring{}, func(e sdk.Event) error {
			if scored, ok := e.(sdk.Scored); ok {
				logprob += scored.Logprob
			}
			return nil
		})
		require.NoError(t, err)
		return logprob, m.(kvcache.Snapshotter).Layout()
	}
	within, withinLayout := serve(short, long, 64)
	past, pastLayout := serve(short, long, 65)
	require.NotEqual(t, within, past)
	require.NotEqual(t, withinLayout, pastLayout)
	alwaysShort, _ := serve(short, short, 65)
	alwaysLong, _ := serve(long, long, 64)
	require.Equal(t, []float64{alwaysShort, alwaysLong}, []float64{within, past})
}

func TestWindowsAndStatesAreAFixedCost(t *testing.T) {
	// A token takes 512 bytes in a layer of attention.
	for name, c := range map[string]struct {
		family, keys string
		perToken     int64
		slides       bool
	}{
		"full attention":        {"Llama", `"model_type": "llama"`, 1024, false},
		"some windows":          {"Gemma3", `"model_type": "gemma3_text", "sliding_window": 40, "sliding_window_pattern": 2`, 512, true},
		"only windows":          {"Mistral", `"model_type": "mistral", "sliding_window": 40`, 0, true},
		"a window past context": {"Mistral", `"model_type": "mistral", "sliding_window": 1024`, 1024, false},
		"hybrid":                {"Qwen3_5", deltaNet + `"model_type": "qwen3_5_text"`, 512, false},
		"only recurrent":        {"Qwen3_5", deltaNet + `"model_type": "qwen3_5_text", "num_hidden_layers": 1`, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			spec := sdk.ModelSpec{Source: sdk.Source{Path: tinyModel(t, c.family, c.keys, testmodel.Options{})}, Context: 1024}
			estimate := func(kvTokens int) int64 {
				spec.KVTokens = kvTokens
				info, err := inspect(t.Context(), spec)
				require.NoError(t, err)
				return info.RAM.Or(0)
			}
			// Both caches are large enough for all the idle sequences.
			require.Equal(t, c.perToken<<20, estimate(2<<20)-estimate(1<<20))
			want := estimate(4096)
			_, b, m := opened(t, spec)
			require.Equal(t, sdk.Some(want), b.Info().RAM)
			require.Equal(t, c.slides, m.Limits().SlidingWindow)
		})
	}
}
