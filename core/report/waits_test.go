package report

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// waiting has every kind of wait. The server sees it begin at 1,105 ms, which is 3 ms later than by its engine's clock.
func waiting() Sequence {
	s := sequence(800, 50, 1000, 51)
	s.Start, s.Waited, s.Output = 302*time.Millisecond, ModelWait{100 * time.Millisecond, 200 * time.Millisecond}, 1155*time.Millisecond
	t := &s.Timings
	t.Prepare, t.Busy, t.Prefix, t.Restore = ms(10), ms(90), ms(300), ms(400)
	t.PrefillWait, t.OthersPrefill, t.Preempted = ms(20), ms(100), ms(200)
	t.BatchSize, t.BandwidthShare, s.Bandwidth = sdk.Some(2.0), sdk.Some(0.5), 1e9
	s.Usage.Tier = sdk.TierRAM
	return s
}

func TestTheQueueIsDivided(t *testing.T) {
	unnamed := func(s *Sequence) { s.Timings = sdk.Timings{Prefill: ms(50), Decode: ms(1000)} }
	for name, c := range map[string]struct {
		sequences []Sequence
		want      sdk.Timings
	}{
		"the way to the engine is preparing": {
			[]Sequence{waiting()}, sdk.Timings{Queue: ms(1105), Prepare: ms(15), Busy: ms(90), Prefix: ms(300), Restore: ms(400)},
		},
		"a queue that the engine hides has no name": {[]Sequence{with(waiting(), unnamed)}, sdk.Timings{Queue: ms(1105), Prepare: ms(2)}},
		"the host's gate names its own wait": {
			[]Sequence{with(with(waiting(), unnamed), func(s *Sequence) { s.Timings.Queue, s.Timings.Busy = ms(500), ms(500) })},
			sdk.Timings{Queue: ms(1105), Prepare: ms(2), Busy: ms(500)},
		},
		"the prompt that began first": {
			[]Sequence{waiting(), with(waiting(), func(s *Sequence) {
				s.Output, s.Timings = 0, sdk.Timings{Queue: ms(50), Prepare: ms(10), Busy: ms(40), Prefill: ms(1), Decode: ms(1)}
			})},
			sdk.Timings{Queue: ms(352), Prepare: ms(12), Busy: ms(40)},
		},
		"a further choice that seems to begin first did not prepare meanwhile": {
			[]Sequence{waiting(), with(with(quick(), repeat), func(s *Sequence) { s.Start = 1104 * time.Millisecond })},
			sdk.Timings{Queue: ms(1104), Prepare: ms(14), Busy: ms(90), Prefix: ms(300), Restore: ms(400)},
		},
		"cancelled while it waited": {
			[]Sequence{{Start: 2 * time.Millisecond, Timings: sdk.Timings{Queue: ms(900), Prepare: ms(1), Busy: ms(899)}}, {Repeat: true}},
			sdk.Timings{Prepare: ms(3), Busy: ms(899)},
		},
		"an engine that died while it waited": {[]Sequence{{Start: 2 * time.Millisecond, End: time.Second}}, sdk.Timings{Prepare: ms(2)}},
	} {
		t.Run(name, func(t *testing.T) {
			f := CombinePartial(c.sequences)
			require.Equal(t, c.want, sdk.Timings{Queue: f.Queue, Prepare: f.Prepare, Busy: f.Busy, Prefix: f.Prefix, Restore: f.Restore})
		})
	}
}

func TestWhatOthersTook(t *testing.T) {
	timed := func(queue, prefill, wait, decode, others int) Sequence {
		s := sequence(queue, prefill, decode, 11)
		s.Timings.PrefillWait, s.Timings.OthersPrefill = ms(wait), ms(others)
		return s
	}
	for name, c := range map[string]struct {
		sequences    []Sequence
		wait, others int
	}{
		"one sequence":     {[]Sequence{timed(0, 100, 40, 500, 200)}, 40, 200},
		"choices together": {[]Sequence{timed(0, 100, 40, 500, 200), with(timed(90, 10, 5, 500, 200), repeat)}, 40, 200},
		"prompts in turn":  {[]Sequence{timed(0, 100, 40, 500, 200), timed(600, 100, 10, 500, 100)}, 50, 300},
		"prompts that only waited for each other": {[]Sequence{timed(0, 100, 0, 600, 100), timed(0, 200, 100, 500, 0)}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := Combine(c.sequences)
			require.Equal(t, sdk.Timings{PrefillWait: ms(c.wait), OthersPrefill: ms(c.others)}, sdk.Timings{PrefillWait: f.PrefillWait, OthersPrefill: f.OthersPrefill})
		})
	}
}

// finished reports the sequence as a request, and returns its record and its log line.
func finished(r *Reporter, s Sequence, miss Miss) (record Record, line string) {
	var log bytes.Buffer
	r.Log, r.Metrics, r.Keep = hclog.New(&hclog.LoggerOptions{Output: &log}), NewMetrics(), func(kept Record) { record = kept }
	r.Metrics.AddModel("m")
	clock := &ModelClock{waited: s.Waited}
	r.Begin(Record{Model: "m", Arrived: time.Now().Add(-2155 * time.Millisecond)}, clock).Finish(Combine([]Sequence{s}), s.Explain(miss), nil)
	return record, log.String()
}

func scraped(r *Reporter, admin bool) string {
	scrape := httptest.NewRecorder()
	r.Handler(nil, admin).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return scrape.Body.String()
}

func TestWaitsInTheLogAndTheMetrics(t *testing.T) {
	var r Reporter
	_, line := finished(&r, waiting(), Miss{Extended, "", sdk.Some(0)})
	require.Contains(t, line, " tier=ram cause=extended prepare_ms=15 swap_ms=100 load_ms=200 busy_ms=90 prefix_ms=300 restore_ms=400 "+
		`prompt_wait_ms=20 others_prefill_ms=100 preempted_ms=200 batch_size=2 bandwidth_share=0.5 bandwidth=1000000000 summary="Generating`)
	for _, series := range []string{
		`tacho_request_wait_seconds_total{cause="restore",model="m"} 0.4`, `tacho_request_wait_seconds_total{cause="busy",model="m"} 0.09`,
		`tacho_request_batch_size_sum{model="m"} 2`, `tacho_request_bandwidth_share_sum{model="m"} 0.5`,
		`tacho_model_bandwidth_bytes_per_second{model="m"} 1e+09`,
	} {
		require.Contains(t, scraped(&r, false), series+"\n")
	}
}

// A hit and a miss that took as long must look the same.
func TestAHiddenHitDoesNotShowThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hit := with(waiting(), func(s *Sequence) {
			s.Timings.Decode, s.Timings.OthersPrefill, s.Timings.Preempted = ms(1000), ms(340), ms(340)
		})
		miss := with(hit, func(s *Sequence) {
			s.Usage.Cached, s.Usage.Tier = sdk.Some(0), 0
			s.Timings.Prepare, s.Timings.Busy, s.Timings.Prefix, s.Timings.Restore = ms(410), ms(390), ms(0), sdk.Opt[time.Duration]{}
		})
		seen := func(s Sequence, judged Miss) (*Explain, Row, string) {
			var r Reporter
			r.HideCache.Store(true)
			record, _ := finished(&r, s, judged)
			s.Shown = s.Explain(Miss{Cause: Extended})
			return r.ForClient(Combine([]Sequence{s})).Shown, record.WithoutCache().Row("", "ok"), scraped(&r, false)
		}
		reply, row, metrics := seen(hit, Miss{Extended, "", sdk.Some(0)})
		otherReply, otherRow, _ := seen(miss, Miss{Evicted, "", sdk.Some(900)})
		require.Equal(t, otherReply, reply)
		require.Equal(t, otherRow, row)
		require.Equal(t, Extended, reply.Cause)
		require.Contains(t, row.Explain.Summary, "preparing the request took 415 ms")
		require.Equal(t, [...]float64{415, 100, 200, 390, 0, 0, 20, 340, 340}, row.Explain.waits())
		require.Contains(t, metrics, `{cause="busy",model="m"} 0.39`)
		require.Contains(t, metrics, `{cause="prepare",model="m"} 0.415`)
		require.NotRegexp(t, `cause="(restore|prefix)"`, metrics)
	})
}

func TestARowFromBeforeSummariesGetsNone(t *testing.T) {
	old := Record{Figures: Combine([]Sequence{quick()}), Explain: &Explain{Cause: Evicted, LoadMS: 5, RestoreMS: new(3.0)}}
	requireJSON(t, `{"load_ms":5}`, old.WithoutCache().Row("", "ok").Explain)
}

func TestALiveRowFollowsItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, clock, arrived := Reporter{Log: hclog.NewNullLogger(), Metrics: NewMetrics()}, new(ModelClock), time.Now()
		flight := r.Begin(Record{Model: "m", Arrived: arrived}, clock)
		after := func(d time.Duration, phase Phase, waits [3]float64, summary string) Row {
			t.Helper()
			time.Sleep(d)
			live := r.Live()[0]
			row := live.Row(live.Phase, "")
			require.Equal(t, phase, row.Phase)
			require.Equal(t, waits, [3]float64{*row.Explain.PrepareMS, row.SwapMS, row.LoadMS})
			require.Contains(t, row.Explain.Summary, summary)
			return row
		}
		clock.Enter(Loading)
		after(time.Second, Loading, [3]float64{0, 0, 1000}, "1.0 s for the model to load")
		clock.Enter(Swapping)
		after(3*time.Second, Swapping, [3]float64{0, 3000, 1000}, "3.0 s for a loaded model")
		clock.Enter(Loading)
		time.Sleep(time.Second)
		clock.Stop()
		after(4*time.Second, Queued, [3]float64{4000, 3000, 2000}, "preparing the request took 4.0 s")
		s := Sequence{Start: time.Since(arrived)}
		s.Waited, _ = clock.Read()
		flight.Reset(1)
		flight.Update(0, func(own *Sequence) { *own = s })
		after(9*time.Second, Queued, [3]float64{4000, 3000, 2000}, "Has waited 9.0 s")

		// An upstream has counted its prompt, and its output comes with no count.
		s.Usage, s.Output = sdk.Usage{Prompt: 10, Cached: sdk.Some(0)}, time.Since(arrived)
		s.Timings = sdk.Timings{Prefill: ms(9000), Decode: ms(0)}
		flight.Update(0, func(own *Sequence) { *own, own.Admitted = s, true })
		row := after(10*time.Second, Decoding, [3]float64{4000, 3000, 2000}, "Has been generating for 10.0 s")
		require.InDelta(t, 18000, *row.TTFTMS, 0)
		require.Nil(t, row.CompletionTokens)
		require.Nil(t, row.Timings.PredictedMS)
		flight.Finish(Figures{}, nil, context.Canceled)
	})
}
