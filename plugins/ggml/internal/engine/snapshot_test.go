package engine

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

func TestRestoredLogitsEqualFreshOnes(t *testing.T) {
	for name, c := range map[string]struct {
		file func(testing.TB) string
		// The tokens reused by the next turn, one that rewrites the end of the prompt, and one that branches off early.
		cached []int
	}{
		"full attention": {func(t testing.TB) string { return testmodel.Llama(t) }, []int{133, 126, 40}},
		"Gemma 3":        {testmodel.Gemma3, []int{133, 114, 0}},
		"Mamba":          {testmodel.Mamba, []int{133, 114, 0}},
	} {
		file, prompt := c.file(t), tokens(1, 130)
		for i, cached := range c.cached {
			for tier, cache := range map[sdk.Tier]sdk.Cache{
				sdk.TierRAM:  {RAM: sdk.Some[int64](1 << 30)},
				sdk.TierDisk: {RAM: sdk.Some[int64](0), Disk: 1 << 30, Dir: t.TempDir()},
			} {
				t.Run(name, func(t *testing.T) {
					m := newChecker(t, sdk.ModelSpec{Source: sdk.Source{Path: file}, Context: 200, KVTokens: 200, Cache: cache})
					turn, _ := m.ask(prompt, 4)
					m.ask(tokens(7, 190), 1)
					_, usage := m.ask(slices.Concat([][]int32{turn, prompt[:126], prompt[:40]}[i], tokens(2, 30)), 4)
					require.Equal(t, sdk.Some(cached), usage.Cached)
					require.Equal(t, cached > 0, usage.Tier == tier)
				})
			}
		}
	}
}

func TestACheckpointKeepsItsWindow(t *testing.T) {
	m := newChecker(t, sdk.ModelSpec{Source: sdk.Source{Path: testmodel.Gemma3(t)}, Context: 256, KVTokens: 256, Cache: sdk.Cache{RAM: sdk.Some[int64](0)}})
	prompt := tokens(1, 130)
	m.ask(prompt, 60)
	// These requests cycle through the whole KV cache, and overwrite the cells behind the reply's sliding window.
	for i := range 12 {
		m.ask(tokens(10+i, 20), 1)
	}
	_, usage := m.ask(slices.Concat(prompt[:126], tokens(2, 30)), 4)
	require.GreaterOrEqual(t, usage.Cached.Or(0), 114)
}

func TestImagesComeBackFromDisk(t *testing.T) {
	for name, files := range visionModels {
		t.Run(name, func(t *testing.T) {
			model, projector := files(t)
			spec, oracle := visionSpec(model, projector), testmodel.Load(t, model)
			spec.Cache = sdk.Cache{Disk: 1 << 30, Dir: t.TempDir()}
			beforeImage := 0
			// Each iteration loads the model anew.
			ask := func(seed uint64) (usage sdk.Usage) {
				t.Run("load", func(t *testing.T) {
					b, err := openSpec(t, spec)
					require.NoError(t, err)
					prompt := sdk.Prompt{{Text: "look"}, {Image: testmodel.Noise(t, seed, 120, 160)}, {Text: strings.Repeat("what is it ", 8)}}
					r := generate(t, b, 3, prompt)
					requireAsLibmtmd(t, oracle, projector, prompt, r)
					ids, err := b.(sdk.Tokenizer).Tokenize(t.Context(), prompt)
					require.NoError(t, err)
					usage, beforeImage = r.usage, slices.Index(ids, 0)
				})
				return usage
			}
			ask(1)
			again := ask(1)
			require.Equal(t, sdk.TierDisk, again.Tier)
			require.GreaterOrEqual(t, again.Cached.Or(0), again.Prompt-16)
			require.LessOrEqual(t, ask(2).Cached.Or(0), beforeImage, "another image")
			overwrite(t, projector)
			require.Zero(t, ask(1).Tier, "another projector")
		})
	}
}
