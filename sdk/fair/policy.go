package fair

import (
	"cmp"
	"maps"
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

// Contenders narrows the waiters to the next sequence of each request that need not wait for an earlier one of its tenant.
func Contenders[H Holder](waiting []H) []H {
	type line struct {
		tenant *tenant
		size   int
	}
	first := map[line]H{}
	for _, h := range waiting {
		t := h.Ticket()
		key := line{t.tenant, t.request.tickets}
		if head, ok := first[key]; !ok || t.precedes(head.Ticket()) {
			first[key] = h
		}
	}
	heads := slices.SortedFunc(maps.Values(first), func(x, y H) int {
		a, b := x.Ticket(), y.Ticket()
		return cmp.Or(cmp.Compare(a.tenant.arrival, b.tenant.arrival), cmp.Compare(a.request.tickets, b.request.tickets))
	})
	var earliest *Ticket
	return slices.DeleteFunc(heads, func(h H) bool {
		t := h.Ticket()
		if earliest != nil && earliest.tenant == t.tenant && t.request.behind(earliest.request) {
			return true
		}
		earliest = t
		return false
	})
}

func (t *Ticket) precedes(other *Ticket) bool {
	return cmp.Or(
		cmp.Compare(t.request.arrival, other.request.arrival), trueFirst(t.preempted, other.preempted), cmp.Compare(t.arrival, other.arrival),
	) < 0
}

// behind reports that r came later and is no smaller. It then takes no place from the other: were they to alternate,
// both would end late, and each choice would find its prompt evicted.
func (r *request) behind(other *request) bool {
	return r.arrival > other.arrival && r.tickets >= other.tickets
}

func admitsBefore(a, b *Ticket) int {
	if a.tenant != b.tenant {
		return cmp.Or(
			trueFirst(a.turnHasCome(), b.turnHasCome()), cmp.Compare(b.tenant.class.priority, a.tenant.class.priority),
			trueFirst(b.tenant.idling, a.tenant.idling), byClaim(a.tenant, b.tenant),
		)
	}
	return cmp.Or(
		cmp.Compare(a.request.places, b.request.places), trueFirst(a.preempted, b.preempted),
		cmp.Compare(a.request.used, b.request.used), cmp.Compare(a.arrival, b.arrival),
	)
}

// turnHasCome reports that a waiter's priority has earned a turn, and has no place for it.
func (t *Ticket) turnHasCome() bool { return t.tenant.class.due && t.tenant.class.places == 0 }

// Passes reports that a waiter may go ahead of one that is before it in line and lacks space. An equal may only until
// it has used more, so that the other gets its space in the end.
func (t *Ticket) Passes(blocked *Ticket) bool {
	own, other := t.tenant, blocked.tenant
	if own.class != other.class {
		return own.class.priority > other.class.priority
	}
	return own != other && own.places == 0 && own.used <= other.used+preemptLead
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

// Victims lists all that should give up their space to a waiter, in the order in which they should.
func Victims[H Holder](running []H, waiter H) (victims []H) {
	for rest := slices.Clone(running); len(rest) > 0; {
		h := Last(rest)
		rest = slices.DeleteFunc(rest, func(other H) bool { return other.Ticket() == h.Ticket() })
		if t := h.Ticket(); t.yieldsTo(waiter.Ticket()) || t.lendsSpaceTo(waiter.Ticket()) {
			// The next is judged as if this one had gone.
			t.count(-1)
			defer t.count(1)
			victims = append(victims, h)
		}
	}
	return victims
}

// lendsSpaceTo keeps a large request of a lower priority from starving, since higher ones pass it.
func (t *Ticket) lendsSpaceTo(w *Ticket) bool {
	own, other := t.tenant.class, w.tenant.class
	return own.priority > other.priority && w.turnHasCome() && !t.onItsTurn() && t.paidBack(t.ledger.now-other.dueSince)
}

// paidBack reports that a pause would cost little beside that much time.
func (t *Ticket) paidBack(d time.Duration) bool {
	return t.PauseCost == nil || d >= paybackToEqual*t.PauseCost()
}

// Preemption picks a waiter, and one that should give up its place to it. It looks at the next in line of each tenant.
func Preemption[H Holder](running, waiting []H) (waiter, victim H, ok bool) {
	heads, seen := Contenders(waiting), map[*tenant]bool{}
	slices.SortFunc(heads, func(a, b H) int { return admitsBefore(a.Ticket(), b.Ticket()) })
	for _, waiter = range heads {
		w := waiter.Ticket()
		if seen[w.tenant] {
			continue
		}
		seen[w.tenant] = true
		if yielding := slices.DeleteFunc(slices.Clone(running), func(h H) bool { return !h.Ticket().yieldsTo(w) }); len(yielding) > 0 {
			return waiter, Last(yielding), true
		}
	}
	return waiter, victim, false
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
		return t.request.places > w.request.places+1 && !w.request.behind(t.request)
	}
	if own.used <= other.used+preemptLead || own.places <= other.places || other.idling {
		return false
	}
	// Where the tenants would only change places, they may do so again and again.
	return own.places > other.places+1 || held >= slice && t.paidBack(held)
}

// Prefilling picks those that may prefill in this step, which are all of one tenant. There are none if a tenant that is
// behind has work waiting and needs the step to decode.
func Prefilling[H Holder](prefilling, decoding []H) []H {
	if len(prefilling) == 0 {
		return nil
	}
	first := foremost(prefilling, func(t *tenant) time.Duration { return t.used })
	if slices.ContainsFunc(decoding, func(h H) bool { return h.Ticket().tenant.waiting() && first.follows(h.Ticket().tenant) }) {
		return nil
	}
	return only(first, prefilling)
}

// Leading picks the tenant that chooses what the next step is, where not all that run can share one, and returns its sequences.
// It does not go by use, which a tenant that also rides along in others' steps might never make up.
func Leading[H Holder](running []H) []H {
	return only(foremost(running, func(t *tenant) time.Duration { return t.led }), running)
}

// foremost is the tenant that has had the least, of the priority whose step it is.
func foremost[H Holder](running []H, had func(*tenant) time.Duration) *tenant {
	return slices.MinFunc(running, func(x, y H) int {
		a, b := x.Ticket().tenant, y.Ticket().tenant
		return cmp.Or(trueFirst(a.class.due, b.class.due), cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(had(a), had(b)))
	}).Ticket().tenant
}

func only[H Holder](t *tenant, all []H) []H {
	return slices.DeleteFunc(slices.Clone(all), func(h H) bool { return h.Ticket().tenant != t })
}

// Urgent reports that a sequence may have a step to itself: its tenant has no backlog, and all that decode have had more or rank lower.
func Urgent[H Holder](h H, decoding []H) bool {
	own := h.Ticket().tenant
	return !own.waiting() && !slices.ContainsFunc(decoding, func(other H) bool { return !other.Ticket().tenant.follows(own) })
}

// follows reports that the other tenant has the better claim to a step.
func (t *tenant) follows(other *tenant) bool {
	if t.class != other.class {
		return t.class.priority < other.class.priority && !t.class.due
	}
	return t.used > other.used+prefillLead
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
