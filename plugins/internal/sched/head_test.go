package sched

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/sdk"
)

// fakeHead predicts its model's tokens, except for one in every wrongEvery. It checks the Head contract strictly.
type fakeHead struct {
	model             *fakeModel
	depth, wrongEvery int
	// first and later are the costs of a run's steps, and perToken that of each token that it has yet to read.
	first, later, perToken time.Duration
	fault                  error

	calls int
	runs  map[Seq][]int32
	read  map[Seq]int
}

func newFakeHead(m *fakeModel, wrongEvery int) *fakeHead {
	return &fakeHead{
		model: m, depth: 8, wrongEvery: wrongEvery, first: 3 * time.Microsecond, later: 3 * time.Microsecond,
		runs: map[Seq][]int32{}, read: map[Seq]int{},
	}
}

func (*fakeHead) Source() sdk.DraftSource { return sdk.DraftMTP }

func (h *fakeHead) Depth() int { return h.depth }

func (h *fakeHead) Predict(spans []draft.HeadSpan) (rows []Row, _ error) {
	m, cost := h.model, h.first
	if h.calls++; h.fault != nil {
		return nil, h.fault
	}
	for _, span := range spans {
		cells := m.Cells[span.Seq]
		history := slices.Concat(cells, span.Tokens)
		require.True(m.t, len(span.Tokens) >= 1 && len(span.Tokens) <= h.depth)
		if len(span.Tokens) > 1 {
			require.Equal(m.t, h.runs[span.Seq], history[:len(history)-1], "each call of a run adds one token")
			cost = h.later
		}
		*m.clock = m.clock.Add(h.perToken * time.Duration(max(len(cells)-h.read[span.Seq], 0)))
		h.runs[span.Seq], h.read[span.Seq] = history, len(cells)
		logits := fakeLogits(history, m.Salt, m.repeatBias)
		if len(history)%h.wrongEvery == 0 {
			logits = fakeLogits(history, m.Salt+1, 0)
		}
		rows = append(rows, m.row(logits))
	}
	*m.clock = m.clock.Add(cost)
	return rows, nil
}

func TestAHeadDraftsAsDeepAsSavesTime(t *testing.T) {
	for name, c := range map[string]struct {
		set         func(*fakeHead)
		least, most float64
	}{
		"a good head":                  {func(*fakeHead) {}, 2.2, 21},
		"a block at a time":            {func(h *fakeHead) { h.first, h.later = 15*time.Microsecond, 0 }, 2, 21},
		"a long time to read a prompt": {func(h *fakeHead) { h.perToken = 200 * time.Nanosecond }, 2.1, 21},
		"a useless head":               {func(h *fakeHead) { h.wrongEvery, h.first, h.later = 1, 8*time.Microsecond, 8*time.Microsecond }, 0.98, 1.01},
		"a head as slow as the model":  {func(h *fakeHead) { h.first, h.later = 21*time.Microsecond, 21*time.Microsecond }, 0.98, 1.01},
		"a head that drafts one token": {func(h *fakeHead) { h.depth = 1 }, 1.4, 2},
	} {
		t.Run(name, func(t *testing.T) {
			request := greedy(letters(1, 400), 600)
			plain, m := newFake(t), newFake(t)
			// A reply cannot report more time lost than it really took, so the fake's steps must be shorter than real
			// ones.
			m.cost = func(tokens int) time.Duration { return time.Duration(20+tokens) * time.Microsecond }
			plain.cost = m.cost
			want := newRig(t, plain, Config{Parallel: 1}).ask(request)
			head := newFakeHead(m, 6)
			c.set(head)
			got := newRig(t, m, Config{Parallel: 1, Head: head}).ask(request)
			require.Equal(t, want.trace, got.trace)
			require.False(t, want.Timings.DraftSaved.IsSet())
			require.Equal(t, sdk.DraftCounts{MTP: got.Usage.Accepted}, got.Usage.AcceptedFrom)
			saved := plain.clock.Sub(*m.clock)
			require.InDelta(t, saved, got.Timings.DraftSaved.Or(0), 0.05*float64(saved.Abs()))
			speedup := plain.clock.Sub(time.Time{}).Seconds() / m.clock.Sub(time.Time{}).Seconds()
			require.True(t, speedup >= c.least && speedup <= c.most, "a speedup of %.3f", speedup)
		})
	}
}

func TestAHeadThatFailsIsLeftAlone(t *testing.T) {
	m, request := newFake(t), greedy("hello", 100)
	head := newFakeHead(m, 6)
	head.fault = errors.New("broken")
	r := newRig(t, m, Config{Parallel: 1, Head: head})
	require.Equal(t, alone(t, 0, *request).trace, r.ask(request).trace)
	require.Equal(t, 1, head.calls)

	head.fault = nil
	require.Positive(t, r.ask(request).Usage.Accepted, "the next request tries it again")
}

func TestLookupGoesOnWhereAHeadStops(t *testing.T) {
	m := repetitive(t)
	head := newFakeHead(m, 1000)
	head.depth = 2
	newRig(t, m, Config{Parallel: 1, Head: head, NGram: true}).ask(greedy("xabcdefgy", 60))
	require.Less(t, len(m.steps), 12, "the head alone would need 20")
}

func TestAHeadsAcceptanceRatesStayInTheirScope(t *testing.T) {
	m := newFake(t)
	head := newFakeHead(m, 1)
	r := newRig(t, m, Config{Parallel: 1, Head: head})
	drafted := func(scope string, n int) int {
		request := greedy("hello", n)
		request.CacheScope = scope
		return r.ask(request).Usage.Drafted
	}
	drafted("first", 200)
	head.wrongEvery = 1000
	require.Zero(t, drafted("first", 10), "the head has been useless here")
	require.Greater(t, drafted("second", 10), 5)
}
