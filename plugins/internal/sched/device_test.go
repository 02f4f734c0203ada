package sched

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestShortRowsAreFetchedOnlyWhenNeeded(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*sdk.Request)
		fetches bool
	}{
		"greedy":            {func(r *sdk.Request) { r.Sampling.Temperature = sdk.Some(0.0) }, false},
		"top-k":             {func(*sdk.Request) {}, false},
		"a penalty":         {func(r *sdk.Request) { r.Sampling.RepeatPenalty = sdk.Some(1.02) }, false},
		"some alternatives": {func(r *sdk.Request) { r.Logprobs = sdk.Some(5) }, false},
		"many alternatives": {func(r *sdk.Request) { r.Logprobs = sdk.Some(20) }, true},
		"no top-k":          {func(r *sdk.Request) { r.Sampling.TopK = sdk.Some(0) }, true},
		"an order": {func(r *sdk.Request) {
			r.Extra, r.Sampling.Temperature = sdk.Extra{"temperature_last": []byte("false")}, sdk.Some(2.0)
		}, true},
		"allowed tokens": {func(r *sdk.Request) { r.Extra = sdk.Extra{"allowed_token_ids": []byte("[20,21]")} }, true},
		"top-n-sigma":    {func(r *sdk.Request) { r.Extra = sdk.Extra{"top_n_sigma": []byte("1")} }, true},
		"a large bias":   {func(r *sdk.Request) { r.Sampling.LogitBias = map[int32]float64{3: 5} }, true},
		"a constraint":   {func(r *sdk.Request) { r.Constraint = sdk.Constraint{Kind: sdk.Regex, Source: "[xy]+"} }, true},
	} {
		t.Run(name, func(t *testing.T) {
			m, small := newFake(t), newFake(t)
			m.shortlist, small.shortlist, small.cost = 12, 12, cheap
			request := greedy("abc", 30)
			request.Sampling = sdk.Sampling{TopK: sdk.Some(4), Seed: sdk.Some[uint64](1)}
			c.change(request)
			got := newRig(t, m, Config{Parallel: 1, DraftModel: small}).ask(request)
			require.Equal(t, alone(t, 0, *request).trace, got.trace)
			require.Positive(t, got.Usage.Accepted)
			require.Equal(t, c.fetches, m.fetched+small.fetched > 0)
		})
	}
}

func TestShortRowsScoreAlike(t *testing.T) {
	scores := func(shortlist int, scoring sdk.Scoring) (all []sdk.Scored) {
		m := newFake(t)
		m.shortlist = shortlist
		s := New(m, fakeVocab(), Config{Context: 100, Parallel: 1})
		defer s.Close()
		_, err := s.Score(t.Context(), greedy(letters(1, 50), 0), scoring, func(e sdk.Event) error {
			if scored, ok := e.(sdk.Scored); ok {
				all = append(all, scored)
			}
			return nil
		})
		require.NoError(t, err)
		require.Len(t, all, 49)
		return all
	}
	for _, scoring := range []sdk.Scoring{{Top: 3}, {Top: 9, Distribution: true}} {
		require.Equal(t, scores(0, scoring), scores(6, scoring))
	}
}

func TestAFailedFetchEndsOnlyItsRequest(t *testing.T) {
	m := newFake(t)
	m.shortlist, m.fetchFault = 4, errors.New("no room for a copy")
	r := newRig(t, m, Config{Parallel: 3})
	sampled, scored, plain := r.start(matching("x+", 5)), r.startScoring(greedy(letters(1, 20), 1), &sdk.Scoring{}), r.start(greedy("abc", 5))
	r.finishAll()
	require.Equal(t, m.fetchFault, sampled.job.out.err)
	require.Equal(t, m.fetchFault, scored.job.out.err)
	require.Len(t, plain.reply(t).text, 5)
}

// stuck is a model whose steps do not return until it is freed.
type stuck struct {
	*fakeModel
	entered, freed chan struct{}
}

func (m stuck) Step([]Span) ([]Row, error) {
	close(m.entered)
	<-m.freed
	return nil, errors.New("freed")
}

func TestALostDeviceEndsEveryRequest(t *testing.T) {
	cause := fmt.Errorf("%w: it fell off the bus", ErrDeviceLost)
	allFail := func(t *testing.T, s *Scheduler) {
		var requests sync.WaitGroup
		for range 5 {
			requests.Go(func() {
				_, err := s.Generate(t.Context(), matching("x+", 900), func(sdk.Event) error { return nil })
				assert.Equal(t, sdk.Errorf(sdk.Unavailable, "the device was lost: it fell off the bus"), err)
			})
		}
		requests.Wait()
	}
	for name, set := range map[string]func(m, small *fakeModel){
		"in a step":          func(m, _ *fakeModel) { m.fault = cause },
		"in a fetch":         func(m, _ *fakeModel) { m.shortlist, m.fetchFault = 2, cause },
		"in a draft's step":  func(_, small *fakeModel) { small.fault = cause },
		"in a draft's fetch": func(_, small *fakeModel) { small.shortlist, small.fetchFault = 2, cause },
	} {
		t.Run(name, func(t *testing.T) {
			m, small, told := newFake(t), newFake(t), new(atomic.Int32)
			set(m, small)
			s := New(m, fakeVocab(), Config{
				Context: 1024, Parallel: 2, DraftModel: small, DraftVocab: fakeVocab(), Lost: func(error) { told.Add(1) },
			})
			allFail(t, s)
			allFail(t, s)
			s.Close()
			require.EqualValues(t, 1, told.Load())
		})
	}
	t.Run("while a step is stuck", func(t *testing.T) {
		m := stuck{newFake(t), make(chan struct{}), make(chan struct{})}
		s := New(m, fakeVocab(), Config{Context: 1024, Parallel: 2})
		go func() {
			<-m.entered
			s.Abort(cause)
		}()
		allFail(t, s)
		close(m.freed)
		s.Close()
	})
}
