package fair

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// slotCost is the compute that a tenant is assumed to owe for each slot, so that slots which come free together go
	// to different tenants.
	slotCost = 25 * time.Millisecond
	// A tenant that is this far ahead of a waiting one first stops prefilling, and then loses slots. Both are less than
	// credit.
	prefillLead, preemptLead = 100 * time.Millisecond, 250 * time.Millisecond
	// timeSlice is the least time that a tenant holds a slot which cannot be shared evenly.
	timeSlice = time.Second
	// A resumed sequence runs for this many times the cost of resuming, before it yields to an equal or to a higher
	// priority. So even one that must recompute everything makes progress.
	paybackToEqual, paybackToHigher = 20, 2
)

// Holder is a caller's own type for a sequence.
type Holder interface{ Ticket() *Ticket }

// Next picks the sequence that gets a free slot. waiting must not be empty.
func Next[H Holder](waiting []H) H {
	return slices.MinFunc(waiting, func(a, b H) int { return admitsBefore(a.Ticket(), b.Ticket()) })
}

// Contenders narrows the waiters to the next sequence of each request that need not wait for an earlier one of its tenant.
func Contenders[H Holder](waiting []H) []H {
	type queueKey struct {
		tenant *tenant
		size   int
	}
	first := map[queueKey]H{}
	for _, h := range waiting {
		t := h.Ticket()
		key := queueKey{t.tenant, t.request.tickets}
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
		cmp.Compare(t.request.arrival, other.request.arrival), TrueFirst(t.preempted, other.preempted), cmp.Compare(t.arrival, other.arrival),
	) < 0
}

// behind reports that r arrived later and has no fewer sequences. It then takes no slot from the other: if they
// alternated, both would end late, and each choice would find its prompt evicted.
func (r *request) behind(other *request) bool {
	return r.arrival > other.arrival && r.tickets >= other.tickets
}

func admitsBefore(a, b *Ticket) int {
	if a.tenant != b.tenant {
		return cmp.Or(
			TrueFirst(a.isDue(), b.isDue()), cmp.Compare(b.tenant.class.priority, a.tenant.class.priority),
			TrueFirst(b.tenant.idling, a.tenant.idling), byClaim(a.tenant, b.tenant),
		)
	}
	return cmp.Or(
		cmp.Compare(a.request.slots, b.request.slots), TrueFirst(a.preempted, b.preempted),
		cmp.Compare(a.request.used, b.request.used), cmp.Compare(a.arrival, b.arrival),
	)
}

// isDue reports that a waiter's priority has earned a quantum, and has no slot to spend it in.
func (t *Ticket) isDue() bool { return t.tenant.class.due && t.tenant.class.slots == 0 }

// Passes reports that a waiter may overtake an earlier one that is blocked for lack of KV space. At equal priority it
// may do so only until its tenant has used more, so that the blocked one gets its space in the end.
func (t *Ticket) Passes(blocked *Ticket) bool {
	own, other := t.tenant, blocked.tenant
	if own.class != other.class {
		return own.class.priority > other.class.priority
	}
	return own != other && own.slots == 0 && own.used <= other.used+preemptLead
}

func byClaim(a, b *tenant) int {
	claim := func(t *tenant) time.Duration { return t.used + time.Duration(t.slots)*slotCost }
	return cmp.Or(cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(claim(a), claim(b)), cmp.Compare(a.arrival, b.arrival))
}

// Last picks the sequence to preempt when KV space runs out. running must not be empty.
func Last[H Holder](running []H) H {
	return slices.MaxFunc(running, func(x, y H) int {
		a, b := x.Ticket(), y.Ticket()
		if a.tenant != b.tenant {
			return cmp.Or(TrueFirst(a.holdsDueSlot(), b.holdsDueSlot()), byClaim(a.tenant, b.tenant))
		}
		return cmp.Or(cmp.Compare(a.request.slots, b.request.slots), cmp.Compare(a.arrival, b.arrival))
	})
}

// holdsDueSlot reports that this sequence holds the one slot that keeps its priority from starving.
func (t *Ticket) holdsDueSlot() bool { return t.tenant.class.due && t.tenant.class.slots == 1 }

// Victims lists the running sequences that should give up their KV space to a waiter, in the order in which to preempt
// them.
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

// lendsSpaceTo reports that t should pause for a waiter of lower priority that is due. A large request would otherwise
// starve, since higher priorities overtake it.
func (t *Ticket) lendsSpaceTo(w *Ticket) bool {
	own, other := t.tenant.class, w.tenant.class
	return own.priority > other.priority && w.isDue() && !t.holdsDueSlot() && t.paidBack(t.ledger.now-other.dueSince)
}

// paidBack reports that the cost of a pause is small compared with d.
func (t *Ticket) paidBack(d time.Duration) bool {
	return t.PauseCost == nil || d >= paybackToEqual*t.PauseCost()
}

// Preemption picks a waiter, and a running sequence that should give up its slot to it. It considers the next waiter of
// each tenant.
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
		return own.class.priority < other.class.priority && !t.holdsDueSlot() && held >= paybackToHigher*t.resumption
	case held < paybackToEqual*t.resumption:
		return false
	case own == other:
		return t.request.slots > w.request.slots+1 && !w.request.behind(t.request)
	}
	if own.used <= other.used+preemptLead || own.slots <= other.slots || other.idling {
		return false
	}
	// If the two tenants would only swap their shares, they could do so again and again, so the slot is held for a time
	// slice first.
	return own.slots > other.slots+1 || held >= timeSlice && t.paidBack(held)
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

// Leading picks the tenant that chooses the next step, when the running sequences cannot all share one, and returns its
// sequences. It compares the steps that each has chosen and not its use, because a tenant that also runs in others'
// steps might never have the least use.
func Leading[H Holder](running []H) []H {
	return only(foremost(running, func(t *tenant) time.Duration { return t.led }), running)
}

// foremost returns the tenant with the least usage, within the priority that gets the step.
func foremost[H Holder](running []H, usage func(*tenant) time.Duration) *tenant {
	return slices.MinFunc(running, func(x, y H) int {
		a, b := x.Ticket().tenant, y.Ticket().tenant
		return cmp.Or(TrueFirst(a.class.due, b.class.due), cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(usage(a), usage(b)))
	}).Ticket().tenant
}

func only[H Holder](t *tenant, all []H) []H {
	return slices.DeleteFunc(slices.Clone(all), func(h H) bool { return h.Ticket().tenant != t })
}

// Urgent reports that a sequence may have a step to itself: its tenant has no backlog, and every decoding tenant has
// used more or has a lower priority.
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

// TrueFirst is a comparison function that sorts true before false.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
