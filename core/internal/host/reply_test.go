package host

import (
	"context"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var done = sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishEOS}}

// says takes a second to send the events and the result.
func says(result sdk.Result, events ...sdk.Event) generator {
	return func(_ context.Context, emit emitter) (sdk.Result, error) {
		time.Sleep(time.Second)
		for _, e := range events {
			if err := emit(e); err != nil {
				return sdk.Result{}, err
			}
		}
		return result, nil
	}
}

// through asks for 10 tokens, and returns what the guard lets by and what it logs.
func through(t *testing.T, script generator) (events []sdk.Event, result sdk.Result, log string, err error) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.scripts = map[string]generator{"": script}
		result, err = f.open(t).Score(t.Context(), &sdk.Request{MaxTokens: sdk.Some(10)}, sdk.Scoring{}, func(e sdk.Event) error {
			events = append(events, e)
			return nil
		})
		log = f.logged()
	})
	return events, result, log, err
}

func TestImpossibleFiguresBecomeUnknown(t *testing.T) {
	usage := sdk.Usage{Prompt: 91, Completion: 10}
	timings := sdk.Timings{Prefill: sdk.Some(time.Second), Decode: sdk.Some(20 * time.Millisecond), DecodeTokens: 9}
	saving := func(d time.Duration) sdk.Result {
		r := sdk.Result{Usage: usage, Timings: timings}
		r.Timings.DraftSaved = sdk.Some(d)
		return r
	}
	for name, c := range map[string]struct{ sent, kept sdk.Result }{
		"at the limits":          {sdk.Result{Usage: usage, Timings: timings}, sdk.Result{Usage: usage, Timings: timings}},
		"cannot count":           {},
		"negative":               {sent: sdk.Result{Usage: sdk.Usage{Prompt: 5, Completion: -1}}},
		"past the limit":         {sent: sdk.Result{Usage: sdk.Usage{Prompt: 5, Completion: 11}, Timings: timings}},
		"past the context":       {sent: sdk.Result{Usage: sdk.Usage{Prompt: 92, Completion: 10}}},
		"drafts":                 {sent: sdk.Result{Usage: sdk.Usage{Prompt: 5, Drafted: 1 << 20}}},
		"sources":                {sent: sdk.Result{Usage: sdk.Usage{Prompt: 5, Drafted: 1, AcceptedFrom: sdk.DraftCounts{MTP: 1}}}},
		"a saving":               {saving(time.Second), saving(time.Second)},
		"a cost beyond the time": {saving(-time.Second), sdk.Result{Usage: usage, Timings: timings}},
		"too slow":               {sdk.Result{Usage: usage, Timings: sdk.Timings{Queue: timings.Prefill, Decode: timings.Prefill}}, sdk.Result{Usage: usage}},
		"backwards":              {sdk.Result{Usage: usage, Timings: sdk.Timings{Queue: sdk.Some(-time.Second)}}, sdk.Result{Usage: usage}},
	} {
		c.sent.Finish, c.kept.Finish = done.Finish, done.Finish
		delta := func(r sdk.Result) sdk.Event {
			return sdk.Delta{Bytes: []byte("text"), Usage: r.Usage, Timings: r.Timings}
		}
		events, result, log, err := through(t, says(c.sent, sdk.Started{}, delta(c.sent)))
		require.NoError(t, err, name)
		require.Equal(t, []sdk.Event{sdk.Started{}, delta(c.kept)}, events, name)
		require.Equal(t, c.kept, result, name)
		if c.sent == c.kept {
			require.Empty(t, log, name)
		} else {
			require.Equal(t, 1, strings.Count(log, "impossible figures, which are dropped: engine=fake"), name)
		}
	}
}

func TestAnImpossibleDetailGoesAlone(t *testing.T) {
	ms := func(n time.Duration) sdk.Opt[time.Duration] { return sdk.Some(n * time.Millisecond) }
	var none sdk.Timings
	honest := sdk.Result{Finish: done.Finish, Usage: sdk.Usage{Prompt: 5, Completion: 2}, Timings: sdk.Timings{
		Queue: ms(10), Prepare: ms(1), Busy: ms(2), Prefix: ms(3), Restore: ms(4), Prefill: ms(10), PrefillWait: ms(10),
		Decode: ms(10), Recompute: ms(2), OthersPrefill: ms(3), Preempted: ms(5), DraftSaved: ms(1), DecodeTokens: 1,
		BatchSize: sdk.Some(1.0), BandwidthShare: sdk.Some(1.5),
	}}
	for name, change := range map[string]func(sent, kept *sdk.Timings){
		"nothing": func(_, _ *sdk.Timings) {},
		"the queue's parts": func(sent, kept *sdk.Timings) {
			sent.Busy, kept.Prepare, kept.Busy, kept.Prefix, kept.Restore = ms(3), none.Prepare, none.Busy, none.Prefix, none.Restore
		},
		"the prefill's part": func(sent, kept *sdk.Timings) { sent.PrefillWait, kept.PrefillWait = ms(-1), none.PrefillWait },
		"the decode's parts": func(sent, kept *sdk.Timings) {
			sent.Preempted, kept.Preempted, kept.OthersPrefill = ms(6), none.Preempted, none.OthersPrefill
		},
		"the batch": func(sent, kept *sdk.Timings) { sent.BatchSize, kept.BatchSize = sdk.Some(0.5), none.BatchSize },
		"the share": func(sent, kept *sdk.Timings) {
			sent.BandwidthShare, kept.BandwidthShare = sdk.Some(math.NaN()), none.BandwidthShare
		},
	} {
		sent, kept := honest, honest
		change(&sent.Timings, &kept.Timings)
		events, result, log, err := through(t, says(sent, sdk.Delta{Usage: sent.Usage, Timings: sent.Timings}))
		require.NoError(t, err, name)
		require.Equal(t, []sdk.Event{sdk.Delta{Usage: kept.Usage, Timings: kept.Timings}}, events, name)
		require.Equal(t, kept, result, name)
		require.Equal(t, name != "nothing", strings.Contains(log, "impossible figures"), name)
	}
}

func TestAProxyMayPassItsContext(t *testing.T) {
	f, sent := newFake(), sdk.Result{Finish: done.Finish, Usage: sdk.Usage{Prompt: 500, Completion: 200}}
	f.info.Abilities.Chat = true
	f.scripts = map[string]generator{"": func(context.Context, emitter) (sdk.Result, error) { return sent, nil }}
	result, err := f.open(t).Generate(t.Context(), &sdk.Request{}, discard)
	require.NoError(t, err)
	require.Equal(t, sent, result)
}

func TestAdmissionAndProgress(t *testing.T) {
	events, _, _, err := through(t, says(done, sdk.Started{Prompt: 5, Cached: sdk.Some(6)}, sdk.Progress{Processed: 1}))
	require.NoError(t, err)
	require.Equal(t, []sdk.Event{sdk.Started{}}, events)

	events, _, _, err = through(t, says(done,
		sdk.Started{Prompt: 5}, sdk.Started{Prompt: 50}, sdk.Progress{Processed: 6}, sdk.Progress{Processed: -1},
		sdk.Progress{Processed: 2, Elapsed: time.Hour}, sdk.Progress{Processed: 3}, sdk.Progress{Processed: 3},
	))
	require.NoError(t, err)
	require.Equal(t, []sdk.Event{sdk.Started{Prompt: 5}, sdk.Progress{Processed: 3}}, events)
}

func TestBrokenRepliesAreErrors(t *testing.T) {
	for _, c := range []struct {
		endless sdk.Event
		message string
	}{
		{sdk.Delta{Tokens: []sdk.Token{{}}}, "past its limit of 10"},
		{sdk.Delta{Reasoning: "a"}, "past its limit of 10"},
		{sdk.Delta{Bytes: make([]byte, 1<<20)}, "past its limit of 10"},
		{sdk.Delta{Tokens: []sdk.Token{{Top: []sdk.Candidate{{Bytes: make([]byte, maxReplyBytes/8)}}}}}, "over 256 MiB"},
		{sdk.Delta{}, "said nothing new"},
		{sdk.Progress{}, "said nothing new"},
		{sdk.Started{}, "said nothing new"},
		{sdk.Scored{}, "more scores"},
		{sdk.Scored{Logprob: math.Inf(1)}, "+Inf is not a log probability"},
		{sdk.Delta{Tokens: []sdk.Token{{Top: []sdk.Candidate{{Logprob: math.NaN()}}}}}, "NaN is not a log probability"},
		{sdk.Delta{Calls: []sdk.CallDelta{{Arguments: "{}"}}}, "a call has no name"},
	} {
		_, result, log, err := through(t, func(_ context.Context, emit emitter) (sdk.Result, error) {
			err := emit(sdk.Started{Prompt: 5})
			for err == nil {
				err = emit(c.endless)
			}
			return sdk.Result{}, err
		})
		require.ErrorContains(t, err, c.message)
		require.Equal(t, sdk.Internal, sdk.AsError(err).Kind)
		require.Zero(t, result, "the metrics get none of it")
		require.Contains(t, log, "the engine failed a call: engine=fake")
	}
	for _, reason := range []sdk.FinishReason{0, sdk.FinishCancelled, 99} {
		_, _, _, err := through(t, says(sdk.Result{Finish: sdk.Finish{Reason: reason}}))
		require.ErrorContains(t, err, "without a reason")
	}
}

func BenchmarkDelta(b *testing.B) {
	const perReply = 1000
	f := newFake()
	f.info.Context = 2 * perReply
	var delta sdk.Event = sdk.Delta{Bytes: []byte("word"), Tokens: []sdk.Token{{Len: 4}}, Usage: sdk.Usage{Prompt: 9, Completion: 1}}
	f.scripts = map[string]generator{"": func(_ context.Context, emit emitter) (sdk.Result, error) {
		for range perReply {
			_ = emit(delta)
		}
		return done, nil
	}}
	backend := f.open(b)
	b.ReportAllocs()
	for range (b.N + perReply - 1) / perReply {
		_, err := backend.Generate(b.Context(), &sdk.Request{}, discard)
		require.NoError(b, err)
	}
}
