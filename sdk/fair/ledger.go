// Package fair shares one model among tenants by the compute that they have used, and within a tenant among its requests.
// A [Ledger] keeps the accounts. The policy, in policy.go, is pure functions of them. It is not public API.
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
	// A lower priority that waits earns one part of compute for each tithe parts that higher ones use,
	// and spends it when it has a whole turn.
	tithe = 19
	turn  = 500 * time.Millisecond
)

// Ledger is for one goroutine at a time. The zero value is empty, and must not be copied once it is used.
type Ledger struct {
	// now is the sum of what has elapsed.
	now      time.Duration
	arrivals uint64
	// classes are in order of priority, the highest first.
	classes [3]class
	// latest is whose sequence came last, and sharedUntil a minute after another's came before it.
	latest      account
	sharedUntil time.Duration
}

type account struct {
	tenant   string
	priority sdk.Priority
}

// Shared reports that several tenants or priorities have used the model lately, so that one may come at any moment.
func (l *Ledger) Shared() bool { return l.now < l.sharedUntil }

// class is the work of one priority.
type class struct {
	priority sdk.Priority
	tenants  map[string]*tenant
	places   int
	// owed is what the class has earned by waiting. While due, it is spending that.
	owed, dueSince time.Duration
	due            bool
}

// tenant is one key's work at one priority.
type tenant struct {
	class   *class
	arrival uint64
	// used is its compute, less what has been forgiven to all.
	used            time.Duration
	tickets, places int
	requests        map[string]*request
	// clock is what a request would have used by now, had it always had an equal share of the tenant's. New ones start there.
	clock time.Duration
	// led is the length of the steps that it chose, beyond the least of those that run.
	led time.Duration
	// idling says that one of its places got none of the last step, so that another would be of no use to it yet.
	idling bool
	// These are of the current step.
	spent      time.Duration
	passedOver bool
}

func (t *tenant) waiting() bool { return t.tickets > t.places }

// request is the sequences of one API call.
type request struct {
	id              string
	arrival         uint64
	used            time.Duration
	tickets, places int
}

// Ticket is one sequence's claim on the model. It waits, or holds a place.
type Ticket struct {
	// PauseCost, if set, estimates what it would cost to preempt the sequence now and resume it.
	PauseCost func() time.Duration

	ledger  *Ledger
	tenant  *tenant
	request *request
	arrival uint64
	placed  bool
	// since is when it got its place. If it had been preempted, resumption is what it has cost to go on.
	since, resumption time.Duration
	preempted         bool
}

// Join adds a sequence that waits. Those with the same id are one request.
func (l *Ledger) Join(tenantName string, priority sdk.Priority, id string) *Ticket {
	if l.arrivals++; l.arrivals > 1 && l.latest != (account{tenantName, priority}) {
		l.sharedUntil = l.now + time.Minute
	}
	l.latest = account{tenantName, priority}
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

// Take gives a waiting ticket a place.
func (t *Ticket) Take() {
	t.placed, t.since = true, t.ledger.now
	t.count(1)
}

// GiveBack undoes Take.
func (t *Ticket) GiveBack() {
	if t.placed {
		t.placed = false
		t.count(-1)
	}
}

func (t *Ticket) count(places int) {
	t.request.places += places
	t.tenant.places += places
	t.tenant.class.places += places
}

// Preempt takes away the place of a sequence that has begun.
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

// PassOver says that a sequence with a place got none of the current step.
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
		own := c.forgive()
		c.earn(own, higher)
		higher = demand{spent: higher.spent + own.spent, denied: higher.denied || own.denied}
	}
}

// levelLeads lets a newcomer start level with the tenant that has led least.
func (c *class) levelLeads() {
	least := time.Duration(math.MaxInt64)
	for _, t := range c.tenants {
		if t.places > 0 {
			least = min(least, t.led)
		}
	}
	for _, t := range c.tenants {
		t.led = max(t.led-least, 0)
	}
}

// demand is what some tenants spent in a step, and whether they had work that got nothing, or any work at all.
type demand struct {
	spent          time.Duration
	denied, active bool
}

// forgive lowers all accounts alike, until the least served of those that wait is only [credit] above a newcomer.
// So being idle earns little, and compute that nobody else wanted is soon forgotten.
func (c *class) forgive() (own demand) {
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

// earn keeps a lower priority from starving. Where it cannot be preempted it overdraws, and waits so much longer for its next turn.
func (c *class) earn(own, higher demand) {
	if c.owed -= own.spent; own.denied {
		c.owed = min(c.owed+higher.spent/tithe, turn)
	}
	if !higher.denied {
		c.owed = max(c.owed, 0)
	}
	if !own.active {
		c.owed = min(c.owed, 0)
	}
	c.due = c.owed == turn || c.due && c.owed > 0
}
