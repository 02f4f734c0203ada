package fair

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Gate shares out the slots of an engine that would serve requests in order of arrival. It holds a request back until a
// slot is free, and cannot preempt. It does not see the engine's steps, so it charges the running sequences equal parts
// of the elapsed time. The zero value holds nothing back. It is safe for concurrent use.
type Gate struct {
	mu               sync.Mutex
	slots            int
	ledger           Ledger
	charged          time.Time
	running, waiting []*gateEntry
}

// minCharge is the least time that is charged at once. With many short requests, charging all of them at every change
// would be slow.
const minCharge = time.Millisecond

type gateEntry struct {
	ticket   *Ticket
	admitted chan struct{}
}

func (e *gateEntry) Ticket() *Ticket { return e.ticket }

// Resize sets the number of slots. With 0 there is no limit.
func (g *Gate) Resize(slots int) { g.change(func() { g.slots = slots }) }

// Flush admits every waiting request, even beyond the number of slots.
func (g *Gate) Flush() {
	g.change(func() {
		for len(g.waiting) > 0 {
			g.admit(g.waiting[0])
		}
	})
}

// Generate makes the call once the request has a slot, and adds any wait to the timings of its deltas and its result.
func (g *Gate) Generate(
	ctx context.Context, r *sdk.Request, emit func(sdk.Event) error, call func(emit func(sdk.Event) error) (sdk.Result, error),
) (sdk.Result, error) {
	e, arrived := &gateEntry{admitted: make(chan struct{})}, time.Now()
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

// change charges the elapsed time, applies the change, and fills the free slots.
func (g *Gate) change(apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := time.Now(); len(g.running) == 0 {
		g.charged = now
	} else if passed := now.Sub(g.charged); passed >= minCharge {
		for _, e := range g.running {
			e.ticket.Use(passed / time.Duration(len(g.running)))
		}
		g.ledger.Elapse(passed)
		g.charged = now
	}
	apply()
	for len(g.waiting) > 0 && (g.slots == 0 || len(g.running) < g.slots) {
		g.admit(Next(Contenders(g.waiting)))
	}
}

func (g *Gate) admit(e *gateEntry) {
	e.ticket.Take()
	g.running, g.waiting = append(g.running, e), without(g.waiting, e)
	close(e.admitted)
}

func without(all []*gateEntry, e *gateEntry) []*gateEntry {
	return slices.DeleteFunc(all, func(other *gateEntry) bool { return other == e })
}
