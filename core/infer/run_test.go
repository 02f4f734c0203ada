package infer

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

func TestAChatRunsFromItsTemplateToItsReply(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Reply(pooltest.Text("caf", "\xc3", "\xa9"))
		events, reply, err := drain(f.start(f.Context(), callBy(""), conversation("Hi")))
		require.NoError(f, err)
		require.Equal(f, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", f.engine.Requests()[0].Prompt.Text())

		require.IsType(f, Admitted{}, events[0])
		require.IsType(f, Progress{}, events[1])
		var pieces []string
		for _, e := range events[2 : len(events)-1] {
			pieces = append(pieces, e.(Text).Text)
		}
		require.Equal(f, []string{"caf", "é"}, pieces, "an event holds whole characters")
		require.Equal(f, 1, events[2].(Text).Figures().Completion, "an event has the figures of its own moment")
		require.Equal(f, sdk.FinishEOS, events[len(events)-1].(Finished).Finish.Reason)
		require.Equal(f, "café", reply.Choices[0].Join(TextBlock))
		require.Equal(f, sdk.Usage{Prompt: 21, Cached: sdk.Some(0), Completion: 4}, reply.Figures.Usage)
	})
}

func TestTheRecordHasTheFiguresOfTheReply(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.OnOpen = func(context.Context, sdk.OpenRequest) error {
			time.Sleep(2 * time.Second)
			return nil
		}
		step := compute(100 * time.Millisecond)
		f.engine.Reply(compute(500*time.Millisecond), pooltest.Text("a"), step, pooltest.Text("b"), step)
		reply, err := f.ask("k", completion("12345"))
		require.NoError(f, err)

		record := f.onlyRecord()
		row := record.Row("", record.Outcome())
		require.Equal(f, []string{"ok", "m", "k", "test"}, []string{row.Outcome, row.Model, row.Key, row.API})
		require.Equal(f, []float64{2000, 2501, 2701}, []float64{row.LoadMS, *row.TTFTMS, row.DurationMS})
		require.Equal(f, &report.Timings{
			QueueMS: new(2001.0), CacheN: new(0),
			PromptN: 5, PromptMS: new(500.0), PromptPerTokenMS: new(100.0), PromptPerSecond: new(10.0),
			PredictedN: 3, PredictedMS: new(200.0), PredictedPerTokenMS: new(100.0), PredictedPerSecond: new(10.0),
		}, row.Timings)
		require.Equal(f, row.Timings, reply.Figures.Report())
		require.Equal(f, record.Duration, reply.Duration)
		require.Equal(f, report.FirstSeen, row.Explain.Cause)
		require.Contains(f, row.Explain.Summary, "2.0 s for the model to load")
	})
}

func TestALiveRequestShowsItsPhaseAndItsUsageSoFar(t *testing.T) {
	serve(t, "", func(f *fixture) {
		load, prefill, decode := pooltest.NewGate(), pooltest.NewGate(), pooltest.NewGate()
		f.engine.OnOpen = func(ctx context.Context, _ sdk.OpenRequest) error { return load.Wait(ctx) }
		f.engine.Reply(pooltest.Hold(prefill), pooltest.Text("a", "b"), pooltest.Hold(decode))
		r := completion("12345")
		r.N = 3
		run := f.start(f.Context(), callBy(""), r)
		for _, want := range []struct {
			gate               *pooltest.Gate
			phase              report.Phase
			prompt, completion int
		}{{load, report.Loading, 0, 0}, {prefill, report.Prefilling, 5, 0}, {decode, report.Decoding, 5, 6}} {
			synctest.Wait()
			live := f.reporter.Live()[0]
			require.Equal(f, []any{want.phase, want.prompt, want.completion}, []any{live.Phase, live.Prompt, live.Completion})
			want.gate.Open()
		}
		_, _, err := drain(run)
		require.NoError(f, err)
	})
}

func TestChoicesGetTheirOwnSeedsAndCountEachPromptOnce(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Reply(func(ctx context.Context, c *pooltest.Call) error {
			return pooltest.Text(c.Request.Prompt.Text(), fmt.Sprint(" ", c.Request.Sampling.Seed))(ctx, c)
		})
		// Six choices are more than the engine's four slots.
		r := &Request{Prompts: []RawPrompt{{{Text: "one"}}, {{Text: "three"}}}, N: 3, Sampling: sdk.Sampling{Seed: sdk.Some[uint64](7)}}
		events, reply, err := drain(f.start(f.Context(), callBy(""), r))
		require.NoError(f, err)

		streamed, admitted := make([]string, 6), 0
		for _, event := range events {
			switch e := event.(type) {
			case Admitted:
				admitted++
			case Text:
				streamed[e.Choice] += e.Text
			}
		}
		require.Equal(f, 1, admitted)
		seeds := map[string]bool{}
		for i, choice := range reply.Choices {
			require.Equal(f, streamed[i], choice.Join(TextBlock))
			prompt, seed, _ := strings.Cut(streamed[i], " ")
			require.Equal(f, r.Prompts[i/3][0].Text, prompt)
			require.Equal(f, i%3 == 0, seed == "7", "only a prompt's first choice has the request's own seed")
			require.Equal(f, []int{len(prompt), 3}, []int{choice.Figures.Prompt, choice.Figures.Completion})
			seeds[seed] = true
		}
		require.Len(f, seeds, 3)
		// The fake has no cache, so the further choices compute their prompts again.
		require.Equal(f, sdk.Usage{Prompt: 8, Cached: sdk.Some(0), Completion: 18, Recomputed: 16}, f.onlyRecord().Usage)
	})
}

func TestOneFailedChoiceEndsTheOthersAndKeepsTheirUsage(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Reply(pooltest.Text("a"), func(ctx context.Context, c *pooltest.Call) error {
			if c.Request.Prompt.Text() == "good" {
				return endless(time.Second)(ctx, c)
			}
			time.Sleep(2500 * time.Millisecond)
			return sdk.Errorf(sdk.Unavailable, "the device is gone")
		})
		_, err := f.ask("", &Request{Prompts: []RawPrompt{{{Text: "good"}}, {{Text: "bad"}}}})
		require.EqualError(f, err, "the device is gone")
		record := f.onlyRecord()
		require.Equal(f, []any{"unavailable", 7, 4}, []any{record.Outcome(), record.Prompt, record.Completion})
	})
}

func TestARequestThatIsCutShortIsRecordedWithItsUsageSoFar(t *testing.T) {
	for name, c := range map[string]struct {
		cut              func(f *fixture, id string, hangUp func())
		outcome, failure string
	}{
		"by its client": {func(_ *fixture, _ string, hangUp func()) { hangUp() }, "cancelled", "the client closed the connection"},
		"by an admin": {func(f *fixture, id string, _ func()) {
			require.False(f, f.Cancel(Caller{Key: "other"}, id, func(key string) bool { return key == "other" }))
			require.True(f, f.Cancel(Caller{Key: "admin"}, id, func(string) bool { return true }))
		}, "cancelled", "the request was cancelled by an admin"},
		"by a crash": {func(f *fixture, _ string, _ func()) { f.engine.Crash() }, "crashed", "the engine's process ended unexpectedly"},
	} {
		t.Run(name, func(t *testing.T) {
			serve(t, "", func(f *fixture) {
				f.engine.Reply(pooltest.Text("a", "b"), pooltest.Hold(pooltest.NewGate()))
				ctx, hangUp := context.WithCancel(f.Context())
				defer hangUp()
				call, r := callBy("k"), completion("12345")
				// Four choices get a slot and two tokens. The other two are still waiting.
				r.N = 6
				run := f.start(ctx, call, r)
				synctest.Wait()
				c.cut(f, call.ID, hangUp)
				_, reply, err := drain(run)
				require.Error(f, err)
				require.Nil(f, reply)
				record := f.onlyRecord()
				require.Equal(f, []any{c.outcome, c.failure}, []any{record.Outcome(), string(record.Failure.For(false))})
				require.Equal(f, []any{5, sdk.Some(0), 8}, []any{record.Prompt, record.Cached, record.Completion})
			})
		})
	}
}

func TestCancellingDuringALoadReachesNoEngine(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.OnOpen = func(ctx context.Context, _ sdk.OpenRequest) error { return pooltest.NewGate().Wait(ctx) }
		ctx, hangUp := context.WithCancel(f.Context())
		time.AfterFunc(time.Second, hangUp)
		events, _, err := drain(f.start(ctx, callBy(""), completion("a")))
		require.ErrorIs(f, err, context.Canceled)
		require.Empty(f, events)
		require.Empty(f, f.engine.Requests())
		require.False(f, f.onlyRecord().Known())
		require.Equal(f, time.Second, f.onlyRecord().Waited.Load)
	})
}

func TestAClientThatFallsTooFarBehindIsCancelled(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Info.Context = 2 * maxUnread
		// Admitted, Progress and Finished are events too, so this reply fills the queue exactly.
		const fits = maxUnread - 3
		f.engine.Reply(func(ctx context.Context, c *pooltest.Call) error {
			for !c.Done() && ctx.Err() == nil {
				c.Add(sdk.Token{ID: 'x'}, []byte("x"))
			}
			return nil
		})
		unread := func(maxTokens sdk.Opt[int]) (int, error) {
			r := completion("a")
			r.MaxTokens = maxTokens
			run := f.start(f.Context(), callBy(""), r)
			synctest.Wait()
			require.Empty(f, f.reporter.Live(), "the engine does not wait for the client")
			events, _, err := drain(run)
			return len(events), err
		}
		events, err := unread(sdk.Some(fits))
		require.NoError(f, err)
		require.Equal(f, maxUnread, events)

		events, err = unread(sdk.Opt[int]{})
		require.ErrorIs(f, err, errSlowClient)
		require.Equal(f, maxUnread, events)
		record := f.allRecords()[1]
		require.Equal(f, []any{"cancelled", report.Failure("the client fell 65536 chunks behind")}, []any{record.Outcome(), record.Failure})
		require.Equal(f, fits+2, record.Completion, "the engine stops at the first token that does not fit")
	})
}

func TestAHitOnASharedCacheIsHiddenFromTheClientAndKeptInTheRecord(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Info.SharedCache = true
		r := completion("12345")
		r.N = 2
		require.True(f, f.answer(r).Figures.Cached.IsSet(), "no key has used the cache yet")
		events, reply, err := drain(f.start(f.Context(), callBy("k"), r))
		require.NoError(f, err)
		for _, figures := range []report.Figures{events[0].(Admitted).Figures, reply.Figures, reply.Choices[0].Figures, reply.Choices[1].Figures} {
			require.False(f, figures.Cached.IsSet())
		}
		require.True(f, f.allRecords()[1].Cached.IsSet())
	})
}
