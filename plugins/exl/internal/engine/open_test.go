package engine

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// opened loads a model, and also returns the sched.Model behind the backend.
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

func TestWindowsAndStatesLeaveRoomForAContext(t *testing.T) {
	const (
		qwen27B  = `{"model_type": "qwen3_5_text", "num_hidden_layers": 64, "linear_num_value_heads": 48}`
		gemma31B = `{"model_type": "gemma4_text", "num_hidden_layers": 60, "num_attention_heads": 32, "num_key_value_heads": 16,
			"num_global_key_value_heads": 4, "attention_k_eq_v": true, "sliding_window": 1024}`
		gptOSS20B = `{"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32}`
		llama8B   = `{"model_type": "llama", "num_key_value_heads": 8, "max_position_embeddings": 131072}`
	)
	for name, c := range map[string]struct {
		config          string
		spec            sdk.ModelSpec
		freeMB          int64
		parallel, least int
	}{
		"states in ample memory":   {qwen27B, sdk.ModelSpec{}, 9000, 4, 32768},
		"states in half of memory": {qwen27B, sdk.ModelSpec{}, 2000, 2, 8000},
		"states past all memory":   {qwen27B, sdk.ModelSpec{Context: 4096}, 900, 2, 4096},
		"a set parallel stays":     {qwen27B, sdk.ModelSpec{Parallel: 4}, 3000, 4, 8000},
		"windows in ample memory":  {gemma31B, sdk.ModelSpec{}, 16000, 4, 32768},
		"windows in little":        {gemma31B, sdk.ModelSpec{}, 6000, 2, 12000},
		"windows in very little":   {gemma31B, sdk.ModelSpec{}, 3000, 1, 5000},
		"small windows":            {gptOSS20B, sdk.ModelSpec{}, 1000, 4, 16000},
		"neither":                  {llama8B, sdk.ModelSpec{}, 1024, 4, 4096},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, hf.ConfigFile), []byte(c.config), 0o644))
		described, err := checkpoint.Open(dir)
		require.NoError(t, err)
		bytes := cacheBytes(cpu.Needs(described.Model, 16))
		sizes, err := fit(c.spec, source{Checkpoint: described}, bytes, c.freeMB<<20)
		require.NoError(t, err, name)
		require.Equal(t, c.parallel, sizes.Parallel, name)
		require.GreaterOrEqual(t, sizes.Context, c.least, name)
		require.LessOrEqual(t, bytes(sizes), c.freeMB<<20, name)
	}
}

// The chats outnumber the sequences and outgrow the windows, and each turn drops the last reply, as one with reasoning does.
func TestChatsHitTheCacheByDefault(t *testing.T) {
	const chats, turns, message, lost = 10, 3, 150, 16
	for name, c := range map[string]struct{ family, keys string }{
		"some windows": {"Gemma3", `"model_type": "gemma3_text", "sliding_window_pattern": 2, "num_hidden_layers": 2`},
		"only windows": {"Mistral", `"model_type": "mistral"`},
		"hybrid":       {"Qwen3_5", deltaNet + `"model_type": "qwen3_5_text", "num_hidden_layers": 2`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := tinyModel(t, c.family, smallest+`, "sliding_window": 200, `+c.keys, testmodel.Options{})
			_, b, m := opened(t, sdk.ModelSpec{Source: sdk.Source{Path: dir}, Context: 512})
			require.Less(t, m.Limits().Sequences, chats)
			require.True(t, m.Limits().SlidingWindow || !m.Limits().CanTruncate)
			prompts := make([][]int32, chats)
			for turn := range turns {
				for chat := range prompts {
					prompts[chat] = append(prompts[chat], slices.Repeat([]int32{int32(10*chat + turn)}, message)...)
					r := &sdk.Request{Prompt: sdk.Prompt{{Tokens: slices.Clone(prompts[chat])}}, MaxTokens: sdk.Some(8)}
					result, err := b.Generate(t.Context(), r, func(sdk.Event) error { return nil })
					require.NoError(t, err)
					require.GreaterOrEqual(t, result.Usage.Cached.Or(0), turn*message-lost, "turn %d of chat %d", turn, chat)
				}
			}
		})
	}
}
