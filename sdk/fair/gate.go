package fair

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Gate shares the places of a model that would take requests in order of arrival. It holds back those that find none free,
// and cannot take one away again. It sees no steps, so the sequences that run are charged equal parts of the time that passes.
// The zero value holds nothing back. It is safe for concurrent use.
type Gate struct {
	mu               sync.Mutex
	places           int
	ledger           Ledger
	charged          time.Time
	running, waiting []*entrant
}

// leastCharge spares a server of many short requests from going through all of them at each change.
const leastCharge = time.Millisecond

type entrant struct {
	ticket   *Ticket
	admitted chan struct{}
}

func (e *entrant) Ticket() *Ticket { return e.ticket }

// Resize sets the number of places. With 0 there is no limit.
func (g *Gate) Resize(places int) { g.change(func() { g.places = places }) }

// Flush lets all in that wait now, beyond the number of places.
func (g *Gate) Flush() {
	g.change(func() {
		for len(g.waiting) > 0 {
			g.admit(g.waiting[0])
		}
	})
}

// Generate makes the call once the request has a place, and adds any wait to the timings of its deltas and its result.
func (g *Gate) Generate(
	ctx context.Context, r *sdk.Request, emit func(sdk.Event) error, call func(emit func(sdk.Event) error) (sdk.Result, error),
) (sdk.Result, error) {
	e, arrived := &entrant{admitted: make(chan struct{})}, time.Now()
	g.change(func() { e.ticket, g.waiting = g.ledger.Join(r.Tenant, r.Priority, r.ID), append(g.waiting, e) })
	defer g.change(func() {
		e.ticket.Leave()
		g.running, g.waiting = without(g.running, e), without(g.waiting, e)
	})
	select {
	case <-e.admitted:
		return call(emit)
	default:
	}
	select {
	case <-e.admitted:
	case <-ctx.Done():
	}
	waited := time.Since(arrived)
	if ctx.Err() != nil {
		return sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishCancelled}, Timings: afterWaiting(sdk.Timings{}, waited)}, nil
	}
	result, err := call(func(event sdk.Event) error {
		if delta, ok := event.(sdk.Delta); ok {
			delta.Timings = afterWaiting(delta.Timings, waited)
			event = delta
		}
		return emit(event)
	})
	result.Timings = afterWaiting(result.Timings, waited)
	return result, err
}

func afterWaiting(t sdk.Timings, waited time.Duration) sdk.Timings {
	t.Queue, t.Busy = sdk.Some(t.Queue.Or(0)+waited), sdk.Some(t.Busy.Or(0)+waited)
	return t
}

// change brings the accounts up to date, applies the change, and fills the free places.
func (g *Gate) change(apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := time.Now(); len(g.running) == 0 {
		g.charged = now
	} else if passed := now.Sub(g.charged); passed >= leastCharge {
		for _, e := range g.running {
			e.ticket.Use(passed / time.Duration(len(g.running)))
		}
		g.ledger.Elapse(passed)
		g.charged = now
	}
	apply()
	for len(g.waiting) > 0 && (g.places == 0 || len(g.running) < g.places) {
		g.admit(Next(Contenders(g.waiting)))
	}
}

func (g *Gate) admit(e *entrant) {
	e.ticket.Take()
	g.running, g.waiting = append(g.running, e), without(g.waiting, e)
	close(e.admitted)
}

func without(all []*entrant, e *entrant) []*entrant {
	return slices.DeleteFunc(all, func(other *entrant) bool { return other == e })
}
