package host

import (
	"context"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

type generator = func(context.Context, emitter) (sdk.Result, error)

// fake is an engine behind a guard. Its calls do what its fields say.
type fake struct {
	fullBackend
	info       sdk.Info
	scripts    map[string]generator
	embeddings sdk.Embeddings
	ranking    sdk.Ranking
	stats      sdk.Stats

	guard  *guard
	killed chan struct{}
	mu     sync.Mutex
	log    strings.Builder
}

func newFake() *fake {
	f := &fake{info: sdk.Info{Context: 100}, killed: make(chan struct{})}
	f.guard = newGuard(hclog.New(&hclog.LoggerOptions{Output: &f.log, Mutex: &f.mu}).With("engine", "fake"))
	f.guard.kill = sync.OnceFunc(func() { close(f.killed) })
	return f
}

func (f *fake) open(t testing.TB) fullBackend {
	b, err := f.guard.plugin(sdk.Plugin{
		Open: func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return f, nil },
	}).Open(t.Context(), sdk.OpenRequest{})
	require.NoError(t, err)
	return b.(fullBackend)
}

func (f *fake) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

func (f *fake) isKilled() bool { return closedWithin(f.killed, time.Nanosecond) }

// hang ignores its context, as far as the SDK lets it.
func (f *fake) hang(ctx context.Context, emit emitter) (sdk.Result, error) {
	_ = emit(sdk.Started{Prompt: 3})
	select {
	case <-f.killed:
	case <-ctx.Done():
		if !closedWithin(f.killed, launch.CancelGrace) {
			return sdk.Result{}, ctx.Err()
		}
	}
	return sdk.Result{}, sdk.Errorf(sdk.Crashed, "lost")
}

func (f *fake) Info() sdk.Info { return f.info }

func (f *fake) Generate(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
	return f.scripts[r.ID](ctx, emit)
}

func (f *fake) Score(ctx context.Context, r *sdk.Request, _ sdk.Scoring, emit emitter) (sdk.Result, error) {
	return f.Generate(ctx, r, emit)
}

func (f *fake) Embed(context.Context, *sdk.EmbedRequest) (sdk.Embeddings, error) {
	return f.embeddings, nil
}
func (f *fake) Rerank(context.Context, *sdk.RerankRequest) (sdk.Ranking, error) {
	return f.ranking, nil
}
func (f *fake) Stats(context.Context) (sdk.Stats, error)              { return f.stats, nil }
func (f *fake) Tokenize(context.Context, sdk.Prompt) ([]int32, error) { return []int32{-1}, nil }
func (f *fake) Detokenize(context.Context, []int32) ([][]byte, error) { return nil, nil }

func TestMalformedAnswersAreErrors(t *testing.T) {
	f, ctx := newFake(), t.Context()
	b := f.open(t)
	broke := func(_ any, err error) {
		t.Helper()
		require.ErrorContains(t, err, "the engine broke the protocol")
	}
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	embed, rerank := &sdk.EmbedRequest{Inputs: make([]sdk.Part, 2)}, &sdk.RerankRequest{Documents: make([]string, 2)}
	for _, f.embeddings.Vectors = range [][][]float32{{{1}}, {{}, {}}, {{1}, {1, 2}}, {{1}, {nan}}, {{-inf}, {1}}} {
		broke(b.Embed(ctx, embed))
	}
	for _, f.ranking.Scores = range [][]float32{{1, 2, 3}, {1, inf}} {
		broke(b.Rerank(ctx, rerank))
	}
	for _, f.stats = range []sdk.Stats{
		{KVUsed: -1}, {KVUsed: 2, KVCapacity: 1}, {KVCapacity: math.MaxInt},
		{VRAM: sdk.Some[int64](-1)}, {VRAMFree: sdk.Some[int64](2), VRAMTotal: sdk.Some[int64](1)},
	} {
		broke(b.Stats(ctx))
	}
	broke(b.Tokenize(ctx, nil))
	broke(b.Detokenize(ctx, []int32{1}))
	require.Equal(t, 14, strings.Count(f.logged(), "the engine failed a call: engine=fake"))

	for prompt, believed := range map[int]int{200: 200, 201: 0} {
		f.embeddings = sdk.Embeddings{Vectors: [][]float32{{1}, {2}}, Usage: sdk.Usage{Prompt: prompt}}
		f.ranking = sdk.Ranking{Scores: []float32{-1, 2}, Usage: sdk.Usage{Prompt: prompt}}
		embeddings, err := b.Embed(ctx, embed)
		require.NoError(t, err)
		require.Equal(t, sdk.Embeddings{Vectors: f.embeddings.Vectors, Usage: sdk.Usage{Prompt: believed}}, embeddings)
		ranking, err := b.Rerank(ctx, rerank)
		require.NoError(t, err)
		require.Equal(t, sdk.Ranking{Scores: f.ranking.Scores, Usage: sdk.Usage{Prompt: believed}}, ranking)
	}
}

func TestAnImpossibleBandwidthIsUnknown(t *testing.T) {
	for bandwidth, possible := range map[int64]bool{8e12: true, 0: false, -1: false, math.MaxInt64: false} {
		f := newFake()
		f.info.Bandwidth = sdk.Some(bandwidth)
		require.Equal(t, possible, f.open(t).Info().Bandwidth.IsSet(), bandwidth)
		require.Equal(t, possible, f.logged() == "", bandwidth)
	}
}

func TestBeforeAModelIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, stages := newFake(), 0
		p := f.guard.plugin(sdk.Plugin{
			Inspect: func(ctx context.Context, m sdk.ModelSpec) (sdk.Info, error) {
				if m.Context > 0 {
					return sdk.Info{}, sdk.Errorf(sdk.Invalid, "%s", strings.Repeat("é", m.Context))
				}
				<-ctx.Done()
				return sdk.Info{}, ctx.Err()
			},
			Open: func(_ context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
				for range 10_000 {
					r.Progress("nearly there")
				}
				return f, nil
			},
		})
		_, err := p.Inspect(t.Context(), sdk.ModelSpec{})
		require.Equal(t, sdk.Unavailable, sdk.AsError(err).Kind)
		require.Contains(t, f.logged(), "did not inspect the model in time: engine=fake")
		_, err = p.Inspect(t.Context(), sdk.ModelSpec{Context: 1 << 20})
		require.Equal(t, sdk.Errorf(sdk.Invalid, "%s", strings.Repeat("é", maxErrorBytes/2)), err)

		for _, f.info = range []sdk.Info{{Context: -1}, {Parallel: -1}, {Vocab: sdk.Vocab{Size: 1 << 40}}} {
			_, err = p.Open(t.Context(), sdk.OpenRequest{Progress: func(string) { stages++ }})
			require.ErrorContains(t, err, "a model cannot have")
		}
		require.Equal(t, loggedPerMinute/(lineCost+len("nearly there")), stages)
		require.Equal(t, 1, strings.Count(f.logged(), "the engine floods the log"))
		time.Sleep(time.Minute)
		require.True(t, f.guard.logged.allow(1), "the ration is renewed")
	})
}
