// Package fair shares one model among tenants by the compute that each has used, and within a tenant among its
// requests. Start at [Ledger], which accounts for that use. The scheduling policy, in policy.go, is pure functions of
// the ledger. It is not public API.
//
// Fairness is enforced by whoever owns the slots. Only a native engine's scheduler can preempt a request, and only the
// upstream engine knows each replica's slots, so both declare FairShare and get every request at once. The server puts
// a [Gate] in front of any other engine.
//
// The ledger discards use that kept nobody waiting. Use does not otherwise decay with time, since that would forget a
// long request that could not be preempted.
package fair

import (
	"cmp"
	"maps"
	"math"
	"time"

	"github.com/tacho/tacho/sdk"
)

const (
	// credit is the head start of a tenant that has been quiet over those that have been waiting.
	credit = 500 * time.Millisecond
	// A lower priority that waits earns one part of compute for each starvationRatio parts that higher ones use. It
	// spends them once they add up to a quantum.
	starvationRatio = 19
	quantum         = 500 * time.Millisecond
)

// Ledger is for one goroutine at a time. The zero value is empty, and must not be copied once it is used.
type Ledger struct {
	// now is the ledger's own clock: the sum of the durations given to Elapse.
	now      time.Duration
	arrivals uint64
	// classes are in order of priority, the highest first.
	classes [3]class
	// latest is the tenant of the last sequence to join. sharedUntil is a minute after that last changed.
	latest      tenantKey
	sharedUntil time.Duration
}

type tenantKey struct {
	tenant   string
	priority sdk.Priority
}

// Shared reports that several tenants or priorities have used the model lately, so another's request may arrive at any
// moment.
func (l *Ledger) Shared() bool { return l.now < l.sharedUntil }

// class is the work of one priority.
type class struct {
	priority sdk.Priority
	tenants  map[string]*tenant
	slots    int
	// owed is the compute that the class has earned by waiting. due says that it is now spending that.
	owed, dueSince time.Duration
	due            bool
}

// tenant is one key's work at one priority.
type tenant struct {
	class   *class
	arrival uint64
	// used is its compute, less what rebase has taken off every tenant's.
	used           time.Duration
	tickets, slots int
	requests       map[string]*request
	// clock is the tenant's virtual time: what a request would have used by now with an equal share of the tenant's
	// compute. A new request starts at it.
	clock time.Duration
	// led is the length of the steps that it chose, relative to the running tenant that has chosen least.
	led time.Duration
	// idling says that one of its running sequences got no part of the last step, so another slot would not help it
	// yet.
	idling bool
	// These are of the current step.
	spent      time.Duration
	passedOver bool
}

func (t *tenant) waiting() bool { return t.tickets > t.slots }

// request is the sequences of one API call.
type request struct {
	id             string
	arrival        uint64
	used           time.Duration
	tickets, slots int
}

// Ticket is one sequence's entry in the ledger. The sequence either waits or holds a slot.
type Ticket struct {
	// PauseCost, if set, estimates what it would cost to preempt the sequence now and resume it.
	PauseCost func() time.Duration

	ledger  *Ledger
	tenant  *tenant
	request *request
	arrival uint64
	hasSlot bool
	// since is when it got its slot. After a preemption, resumption is the time that resuming it has cost.
	since, resumption time.Duration
	preempted         bool
}

// Join adds a sequence that waits. Those with the same id are one request.
func (l *Ledger) Join(tenantName string, priority sdk.Priority, id string) *Ticket {
	if l.arrivals++; l.arrivals > 1 && l.latest != (tenantKey{tenantName, priority}) {
		l.sharedUntil = l.now + time.Minute
	}
	l.latest = tenantKey{tenantName, priority}
	level := cmp.Compare(priority, sdk.PriorityNormal)
	c := &l.classes[1-level]
	if c.tenants == nil {
		c.priority, c.tenants = sdk.Priority(level), map[string]*tenant{}
	}
	t := c.tenants[tenantName]
	if t == nil {
		t = &tenant{class: c, arrival: l.arrivals, requests: map[string]*request{}}
		c.tenants[tenantName] = t
	}
	r := t.requests[id]
	if r == nil {
		r = &request{id: id, arrival: l.arrivals, used: t.clock}
		t.requests[id] = r
	}
	t.tickets++
	r.tickets++
	return &Ticket{ledger: l, tenant: t, request: r, arrival: l.arrivals}
}

// Leave ends a ticket.
func (t *Ticket) Leave() {
	t.GiveBack()
	t.tenant.tickets--
	if t.request.tickets--; t.request.tickets == 0 {
		delete(t.tenant.requests, t.request.id)
	}
}

// Take gives a waiting ticket a slot.
func (t *Ticket) Take() {
	t.hasSlot, t.since = true, t.ledger.now
	t.count(1)
}

// GiveBack undoes Take.
func (t *Ticket) GiveBack() {
	if t.hasSlot {
		t.hasSlot = false
		t.count(-1)
	}
}

func (t *Ticket) count(slots int) {
	t.request.slots += slots
	t.tenant.slots += slots
	t.tenant.class.slots += slots
}

// Preempt takes the slot away from a sequence that has begun.
func (t *Ticket) Preempt() {
	t.GiveBack()
	t.preempted, t.resumption = true, 0
}

// Resuming counts time that went into bringing back what a preempted sequence had computed.
func (t *Ticket) Resuming(d time.Duration) { t.resumption += d }

// Use charges compute.
func (t *Ticket) Use(d time.Duration) {
	t.request.used += d
	t.tenant.used += d
	t.tenant.spent += d
	t.tenant.clock += d / time.Duration(len(t.tenant.requests))
}

// Led counts a step that the sequence chose, as one of the [Leading].
func (t *Ticket) Led(d time.Duration) { t.tenant.led += d }

// PassOver says that a sequence with a slot got no part of the current step.
func (t *Ticket) PassOver() { t.tenant.passedOver = true }

// Elapse ends a step that took that long.
func (l *Ledger) Elapse(d time.Duration) {
	l.now += d
	var higher demand
	for i := range l.classes {
		c := &l.classes[i]
		if c.levelLeads(); !c.due {
			c.dueSince = l.now
		}
		own := c.rebase()
		c.earn(own, higher)
		higher = demand{spent: higher.spent + own.spent, denied: higher.denied || own.denied}
	}
}

// levelLeads lets a newcomer start level with the tenant that has led least.
func (c *class) levelLeads() {
	least := time.Duration(math.MaxInt64)
	for _, t := range c.tenants {
		if t.slots > 0 {
			least = min(least, t.led)
		}
	}
	for _, t := range c.tenants {
		t.led = max(t.led-least, 0)
	}
}

// demand is what some tenants spent in a step. denied says that some of their work got no compute, and active that they
// had any work.
type demand struct {
	spent          time.Duration
	denied, active bool
}

// rebase lowers every tenant's use by the same amount, until the least served of the waiting tenants is only [credit]
// above a newcomer. So being idle earns little, and use that kept nobody waiting is soon discarded.
func (c *class) rebase() (own demand) {
	var most, leastDenied time.Duration
	for _, t := range c.tenants {
		if t.waiting() || t.passedOver {
			if !own.denied || t.used < leastDenied {
				leastDenied = t.used
			}
			own.denied = true
		}
		most, own.spent, own.active = max(most, t.used), own.spent+t.spent, own.active || t.tickets > 0
		t.idling, t.spent, t.passedOver = t.passedOver, 0, false
	}
	if own.denied {
		most = leastDenied
	}
	maps.DeleteFunc(c.tenants, func(_ string, t *tenant) bool {
		t.used = max(t.used-max(most-credit, 0), 0)
		return t.used == 0 && t.tickets == 0
	})
	return own
}

// earn keeps a lower priority from starving. If it cannot be preempted it overdraws, and then waits that much longer
// for its next quantum.
func (c *class) earn(own, higher demand) {
	if c.owed -= own.spent; own.denied {
		c.owed = min(c.owed+higher.spent/starvationRatio, quantum)
	}
	if !higher.denied {
		c.owed = max(c.owed, 0)
	}
	if !own.active {
		c.owed = min(c.owed, 0)
	}
	c.due = c.owed == quantum || c.due && c.owed > 0
}
