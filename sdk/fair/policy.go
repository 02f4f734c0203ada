package fair

import (
	"cmp"
	"slices"
	"time"
)

const (
	// placeWorth is the compute that a place counts for in advance, so that places which come free together are shared out.
	placeWorth = 25 * time.Millisecond
	// A tenant that is this far ahead of one that waits stops prefilling, and then loses places. Both are within credit.
	prefillLead, preemptLead = 100 * time.Millisecond, 250 * time.Millisecond
	// slice is the least time for which tenants take turns at a place that cannot be shared evenly.
	slice = time.Second
	// A sequence that was resumed runs for this many times what that cost, before it yields to an equal or to a higher priority.
	// So even one that must compute everything again gets on.
	paybackToEqual, paybackToHigher = 20, 2
)

// Holder is a caller's own type for a sequence.
type Holder interface{ Ticket() *Ticket }

// Next picks the one that gets a free place, of at least one that waits.
func Next[H Holder](waiting []H) H {
	return slices.MinFunc(waiting, func(a, b H) int { return admitsBefore(a.Ticket(), b.Ticket()) })
}

func admitsBefore(a, b *Ticket) int {
	if a.tenant != b.tenant {
		turnHasCome := func(t *Ticket) bool { return t.tenant.class.due && t.tenant.class.places == 0 }
		return cmp.Or(trueFirst(turnHasCome(a), turnHasCome(b)), byClaim(a.tenant, b.tenant))
	}
	return cmp.Or(
		cmp.Compare(a.request.places, b.request.places), trueFirst(a.preempted, b.preempted),
		cmp.Compare(a.request.used, b.request.used), cmp.Compare(a.arrival, b.arrival),
	)
}

func byClaim(a, b *tenant) int {
	claim := func(t *tenant) time.Duration { return t.used + time.Duration(t.places)*placeWorth }
	return cmp.Or(cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(claim(a), claim(b)), cmp.Compare(a.arrival, b.arrival))
}

// Last picks the one that must make room, of at least one that runs.
func Last[H Holder](running []H) H {
	return slices.MaxFunc(running, func(x, y H) int {
		a, b := x.Ticket(), y.Ticket()
		if a.tenant != b.tenant {
			return cmp.Or(trueFirst(a.onItsTurn(), b.onItsTurn()), byClaim(a.tenant, b.tenant))
		}
		return cmp.Or(cmp.Compare(a.request.places, b.request.places), cmp.Compare(a.arrival, b.arrival))
	})
}

// onItsTurn reports that this is the one place that keeps its priority from starving.
func (t *Ticket) onItsTurn() bool { return t.tenant.class.due && t.tenant.class.places == 1 }

// Victim picks the one that should give up its place or its space to a waiter, if any should.
func Victim[H Holder](running []H, waiter H) (victim H, ok bool) {
	var yielding []H
	for _, h := range running {
		if h.Ticket().yieldsTo(waiter.Ticket()) {
			yielding = append(yielding, h)
		}
	}
	if len(yielding) == 0 {
		return victim, false
	}
	return Last(yielding), true
}

// Preemption picks a waiter that has a [Victim]. It looks at the next in line of each tenant.
func Preemption[H Holder](running, waiting []H) (waiter, victim H, ok bool) {
	var heads []H
	for _, h := range waiting {
		i := slices.IndexFunc(heads, func(head H) bool { return head.Ticket().tenant == h.Ticket().tenant })
		if i < 0 {
			heads = append(heads, h)
		} else if admitsBefore(h.Ticket(), heads[i].Ticket()) < 0 {
			heads[i] = h
		}
	}
	slices.SortFunc(heads, func(a, b H) int { return admitsBefore(a.Ticket(), b.Ticket()) })
	for _, waiter = range heads {
		if victim, ok = Victim(running, waiter); ok {
			break
		}
	}
	return waiter, victim, ok
}

func (t *Ticket) yieldsTo(w *Ticket) bool {
	held := t.ledger.now - t.since
	own, other := t.tenant, w.tenant
	switch {
	case own.class != other.class:
		return own.class.priority < other.class.priority && !t.onItsTurn() && held >= paybackToHigher*t.resumption
	case held < paybackToEqual*t.resumption:
		return false
	case own == other:
		return t.request.places > w.request.places+1
	}
	if own.used <= other.used+preemptLead || own.places <= other.places {
		return false
	}
	// Where the tenants would only change places, they may do so again and again.
	return own.places > other.places+1 || held >= slice && (t.PauseCost == nil || held >= paybackToEqual*t.PauseCost())
}

// Prefilling picks those that may prefill in this step, which are all of one tenant. There are none if a tenant that is
// behind has work waiting and needs the step to decode.
func Prefilling[H Holder](prefilling, decoding []H) []H {
	if len(prefilling) == 0 {
		return nil
	}
	first := slices.MinFunc(prefilling, func(x, y H) int {
		a, b := x.Ticket().tenant, y.Ticket().tenant
		return cmp.Or(trueFirst(a.class.due, b.class.due), cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(a.used, b.used))
	}).Ticket().tenant
	if slices.ContainsFunc(decoding, func(h H) bool { return first.defersTo(h.Ticket().tenant) }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(prefilling), func(h H) bool { return h.Ticket().tenant != first })
}

func (t *tenant) defersTo(other *tenant) bool {
	if t.class != other.class {
		return other.waiting() && t.class.priority < other.class.priority && !t.class.due
	}
	return other.waiting() && t.used > other.used+prefillLead
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
