package engine

import (
	"maps"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func TestMain(m *testing.M) {
	started.done = true // libstest loads the library.
	onOverwrite = func(error) {}
	_ = os.Setenv("GOMP_SPINCOUNT", "30000") // As startLibrary does.
	libstest.Main(m)
}

// tolerance is how far a log probability may be from that of llama.cpp's own kernels.
const tolerance = 0.02

func tokens(seed, n int) (ids []int32) {
	for i := range n {
		ids = append(ids, int32(10+(seed*131+i*i*7+i*seed)%(testmodel.VocabSize-10)))
	}
	return ids
}

func openRequest(t *testing.T, spec sdk.ModelSpec) sdk.OpenRequest {
	if spec.Devices == nil {
		spec.Devices = []string{"cpu"}
	}
	options := sdk.Values{"threads": 1}
	maps.Copy(options, spec.Options)
	spec.Options = options
	llama.LogSet(logCallback())
	return sdk.OpenRequest{Model: spec, Dir: t.TempDir(), Progress: func(string) {}}
}

func openSpec(t *testing.T, spec sdk.ModelSpec) (sdk.Backend, error) {
	return openWith(t, Plugin(), openRequest(t, spec))
}

func openWith(t *testing.T, plugin sdk.Plugin, r sdk.OpenRequest) (sdk.Backend, error) {
	b, err := plugin.Open(t.Context(), r)
	if err == nil {
		t.Cleanup(func() { require.NoError(t, b.Close(t.Context())) })
	}
	return b, err
}

func sourceOf(t *testing.T, path string) source {
	header, err := checkpoint.Inspect(sdk.Source{Path: path})
	require.NoError(t, err)
	return source{path: path, Header: header}
}

// checker compares every log probability of a reply with those of a fresh context.
type checker struct {
	t       *testing.T
	backend sdk.Backend
	oracle  llama.Model
}

func newChecker(t *testing.T, spec sdk.ModelSpec) checker {
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	return checker{t, b, testmodel.Load(t, spec.Source.Path)}
}

// ask returns the prompt followed by the reply.
func (c checker) ask(prompt []int32, n int) ([]int32, sdk.Usage) {
	var reply []sdk.Token
	result, err := c.backend.Generate(c.t.Context(), &sdk.Request{
		Prompt: sdk.Prompt{{Tokens: prompt}}, MaxTokens: sdk.Some(n), IgnoreEOS: true,
		Logprobs: sdk.Some(testmodel.VocabSize), Sampling: sdk.Sampling{Temperature: sdk.Some(0.0)},
	}, func(e sdk.Event) error {
		if d, ok := e.(sdk.Delta); ok {
			reply = append(reply, d.Tokens...)
		}
		return nil
	})
	require.NoError(c.t, err)
	require.Len(c.t, reply, n)
	history := slices.Clone(prompt)
	for _, token := range reply {
		fresh := c.fresh(history)
		norm, worst := sample.LogSumExp(fresh), 0.0
		require.Len(c.t, token.Top, testmodel.VocabSize)
		for _, candidate := range token.Top {
			worst = max(worst, math.Abs(candidate.Logprob-(float64(fresh[candidate.ID])-norm)))
		}
		require.Less(c.t, worst, tolerance, "after %d tokens, %d of them cached", len(history), result.Usage.Cached.Or(0))
		history = append(history, token.ID)
	}
	return history, result.Usage
}

func (c checker) fresh(history []int32) []float32 {
	var ids []llama.Token
	for _, id := range history {
		ids = append(ids, llama.Token(id))
	}
	return testmodel.Logits(c.t, c.oracle, ids)
}

func TestCachedLogitsEqualFreshOnes(t *testing.T) {
	for name, c := range map[string]struct {
		file func(testing.TB) string
		// The tokens reused by the next turn, a repeat, and a prompt that branches off early.
		cached []int
	}{
		"Gemma 3": {testmodel.Gemma3, []int{103, 99, 40}},
		"Mamba":   {testmodel.Mamba, []int{103, 84, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newChecker(t, sdk.ModelSpec{Source: sdk.Source{Path: c.file(t)}, Context: 512})
			prompt := tokens(1, 100)
			require.Greater(t, 40, testmodel.Window)
			turn, _ := m.ask(prompt, 4)
			var cached []int
			for _, next := range [][]int32{slices.Concat(turn, tokens(2, 30)), prompt, slices.Concat(prompt[:40], tokens(3, 30))} {
				_, usage := m.ask(next, 4)
				cached = append(cached, usage.Cached.Or(-1))
			}
			require.Equal(t, c.cached, cached)
		})
	}
}

func TestConcurrentRequestsInASmallPool(t *testing.T) {
	for name, file := range map[string]func(testing.TB) string{"Gemma 3": testmodel.Gemma3, "Mamba": testmodel.Mamba} {
		t.Run(name, func(t *testing.T) {
			c := newChecker(t, sdk.ModelSpec{Source: sdk.Source{Path: file(t)}, Context: 200, KVTokens: 256})
			for i := range 6 {
				t.Run("request", func(t *testing.T) {
					t.Parallel()
					checker{t, c.backend, c.oracle}.ask(slices.Concat(tokens(i%2, 70), tokens(10+i, 20)), 40)
				})
			}
		})
	}
}

// Once other work has taken the cells behind a sequence's window, libllama would resume there with wrong logits.
func TestNoResumingBehindALostWindow(t *testing.T) {
	m, err := loadModel(sourceOf(t, testmodel.Gemma3(t)), addOns{}, placement{}, native.Sizes{Context: 256, Parallel: 1, KVTokens: 256}, options{Threads: 1})
	require.NoError(t, err)
	defer m.free()
	step := func(s sched.Seq, ids []int32) {
		_, err := m.Step([]sched.Span{{Seq: s, Tokens: ids}})
		require.NoError(t, err)
	}
	step(2, tokens(2, 100))
	step(0, tokens(1, 100))
	require.Equal(t, 40, m.Fork(1, 0, 40))
	m.Truncate(1, 0)
	m.Truncate(2, 0)
	step(2, tokens(2, 150))
	oldest, _ := llama.MemorySeqPosMin(m.memory, 0)
	require.Greater(t, int(oldest), 40, "the test needs those cells to be lost")
	require.Zero(t, m.Fork(1, 0, 40))
	require.Equal(t, 100, m.Fork(1, 0, 100))
	require.Zero(t, m.Truncate(0, 40))
}

func TestBatchesSuitTheAttentionThatRuns(t *testing.T) {
	if !graphhook.Supported() {
		t.Skip("Tacho's kernels do not run on this machine")
	}
	for name, ours := range map[string]bool{"llama-dense": true, "gemma4-dense": true, "gpt-oss-moe": true, "gemma2-dense": true, "bloom-dense": false} {
		m, err := loadModel(sourceOf(t, testmodel.Architecture(t, name)), addOns{}, placement{}, native.Sizes{Context: 256, Parallel: 1, KVTokens: 256}, options{Threads: 1})
		require.NoError(t, err)
		require.Equal(t, []bool{ours, !ours}, []bool{m.limits.MixedBatch < 64, m.limits.IdleSequencesSlow}, name)
		m.free()
	}
}

func TestDraftsOnAWindowAndOnAState(t *testing.T) {
	for _, path := range []string{testmodel.Gemma3(t), testmodel.Mamba(t)} {
		source := sdk.Source{Path: path}
		c := newChecker(t, sdk.ModelSpec{Source: source, Context: 256, Draft: sdk.Draft{NGram: true, Source: source}})
		_, usage := c.ask(slices.Repeat(tokens(1, 9), 6), 60)
		require.Positive(t, usage.Drafted)
	}
}

func TestDraftsThatCannotWork(t *testing.T) {
	err := prepareSpec(t, sdk.ModelSpec{
		Source: sdk.Source{Path: testmodel.Real(t, "Q8_0")}, Context: 256, Draft: sdk.Draft{Source: sdk.Source{Path: testmodel.Gemma3(t)}},
	})
	require.ErrorContains(t, err, "tokens and the model's has 49152")
}
