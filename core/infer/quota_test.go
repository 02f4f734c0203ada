package infer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// These tests run whole requests against a key's limits. limiter_test.go has the arithmetic.

func (f *fixture) limit(key config.Key) { f.SetLimits(map[string]config.Key{"k": key}) }

func (f *fixture) tokensLeft() int { return f.Quota(Caller{Key: "k"}).Tokens.Remaining }

func (f *fixture) outcomes() map[string]int {
	counts := map[string]int{}
	for _, r := range f.allRecords() {
		counts[r.Outcome()]++
	}
	return counts
}

// burst sends that many requests at once, and returns when each has been refused or is held up by the engine.
func (f *fixture) burst(n int, key string, r *Request) (wait func()) {
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() { _, _ = f.ask(key, r) }) // The records have the outcomes.
	}
	synctest.Wait()
	return clients.Wait
}

func TestABurstGetsExactlyMaxRunning(t *testing.T) {
	serve(t, "", func(f *fixture) {
		gate := pooltest.NewGate()
		f.engine.Reply(pooltest.Hold(gate))
		f.limit(config.Key{MaxRunning: 3})
		limited, other := f.burst(50, "k", completion("a")), f.burst(10, "other", completion("a"))
		require.Equal(f, map[string]int{"rate_limited": 47}, f.outcomes())
		require.Zero(f, f.Quota(Caller{Key: "k"}).Requests.Remaining)
		gate.Open()
		limited()
		other()
		require.Equal(f, map[string]int{"rate_limited": 47, "ok": 13}, f.outcomes())
		require.Equal(f, 3, f.Quota(Caller{Key: "k"}).Requests.Remaining)
	})
}

func TestABurstReservesTheBudgetAndPaysOnlyForWhatItUsed(t *testing.T) {
	serve(t, "", func(f *fixture) {
		load := pooltest.NewGate()
		f.engine.OnOpen = func(ctx context.Context, _ sdk.OpenRequest) error { return load.Wait(ctx) }
		f.limit(config.Key{TokensPerMinute: 1000})
		// Each reserves 10 tokens for its prompt and 90 for its choices, and then uses 40 and 6.
		r := completion(strings.Repeat("x", 40))
		r.N, r.MaxTokens = 2, sdk.Some(45)
		wait := f.burst(50, "k", r)
		require.Equal(f, map[string]int{"rate_limited": 40}, f.outcomes())
		require.Zero(f, f.tokensLeft())
		load.Open()
		wait()
		require.Equal(f, 1000-10*(40+6), f.tokensLeft())
	})
}

func TestARunawayReplyIsChargedAsItGoesAndStopped(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Reply(endless(time.Millisecond))
		f.limit(config.Key{TokensPerMinute: 600})
		r := completion("a")
		r.N = 4
		_, err := f.ask("k", r)
		require.ErrorContains(f, err, "its reply alone is more than the key's 600 tokens a minute")
		record := f.onlyRecord()
		require.Equal(f, "rate_limited", record.Outcome())
		require.InDelta(f, 1204, record.Completion, 4, "the budget, a minute's overdraft, and what came back meanwhile")

		_, err = f.ask("k", completion("a"))
		refusal, _ := errors.AsType[*LimitError](err)
		require.NotNil(f, refusal)
		time.Sleep(refusal.RetryAfter + time.Millisecond)
		f.engine.Reply(pooltest.Text("a"))
		_, err = f.ask("k", completion("a"))
		require.NoError(f, err)
	})
}

func TestAReplyWithoutCountsIsChargedATokenForEachDelta(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.limit(config.Key{TokensPerMinute: 1000})
		f.replaceGenerate(func(_ context.Context, _ *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
			for range 3 {
				assert.NoError(f, emit(sdk.Delta{Bytes: []byte("x")}))
			}
			return sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishEOS}}, nil
		})
		reply, err := f.ask("k", completion(strings.Repeat("x", 40)))
		require.NoError(f, err)
		require.False(f, reply.Figures.Known())
		require.Equal(f, 1000-10-3, f.tokensLeft(), "the estimate of the prompt, and the deltas")
	})
}

func TestEmbeddingsAreChargedAndRecorded(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Info.Abilities.Embedder = true
		f.limit(config.Key{TokensPerMinute: 1000})
		request := &EmbedRequest{Inputs: []sdk.Part{{Text: "12345678"}, {Text: "1234"}}}
		_, receipt, err := f.Embed(f.Context(), callBy("k"), request)
		require.NoError(f, err)
		require.Equal(f, []int{12, 12, 988}, []int{receipt.Figures.Prompt, f.onlyRecord().Prompt, f.tokensLeft()})

		var failure error
		f.engine.Embed = func(context.Context, *sdk.EmbedRequest) (sdk.Embeddings, error) {
			return sdk.Embeddings{Vectors: [][]float32{{1}, {1}}}, failure
		}
		_, _, err = f.Embed(f.Context(), callBy("k"), request)
		require.NoError(f, err)
		require.Equal(f, 988-3, f.tokensLeft(), "an engine that cannot count is charged the estimate")

		failure = sdk.Errorf(sdk.Invalid, "no")
		_, _, err = f.Embed(f.Context(), callBy("k"), request)
		require.Error(f, err)
		require.Equal(f, 988-3, f.tokensLeft(), "a refusal is free")
	})
}

// No time passes here, so nothing refills: each key's budget must fall by exactly what its records say that it used.
// Meanwhile the limits are reloaded, requests are cancelled, and the live requests are read.
func TestTheBudgetAgreesWithTheRecordsUnderConcurrency(t *testing.T) {
	const budget, keys, clients, rounds = 1 << 20, 3, 24, 10
	serve(t, "", func(f *fixture) {
		f.engine.Reply(pooltest.Text("a"), pooltest.Text("b"), pooltest.Text("c"), pooltest.Text("d"))
		limits := map[string]config.Key{}
		for key := range keys {
			limits[fmt.Sprint(key)] = config.Key{TokensPerMinute: budget, MaxRunning: clients}
		}
		f.SetLimits(limits)
		f.answer(completion("load the model"))
		var all sync.WaitGroup
		for client := range clients {
			all.Go(func() {
				for round := range rounds {
					call, r := callBy(fmt.Sprint(client%keys)), completion(strings.Repeat("x", 4+client))
					r.N = 1 + round%5
					run, err := f.Start(f.Context(), call, r)
					if !assert.NoError(f, err) {
						return
					}
					// The first event is Admitted. A prompt that is cancelled before it may be charged as estimated.
					if <-run.Ready(); round%2 == 1 {
						f.Cancel(call.Caller, call.ID, func(string) bool { return true })
					}
					f.SetLimits(limits)
					f.reporter.Live()
					for _, ended := run.Take(); !ended; _, ended = run.Take() {
						<-run.Ready()
					}
				}
			})
		}
		all.Wait()

		records, used := f.allRecords()[1:], map[string]int{}
		require.Len(f, records, clients*rounds)
		for _, r := range records {
			require.NotErrorIs(f, r.Err, report.ErrRateLimited)
			used[r.Key] += r.Prompt + r.Completion
		}
		for key := range limits {
			quota := f.Quota(Caller{Key: key})
			require.Equal(f, []int{budget - used[key], clients}, []int{quota.Tokens.Remaining, quota.Requests.Remaining})
		}
	})
}
