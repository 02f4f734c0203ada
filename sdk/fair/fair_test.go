package fair

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

const (
	low, normal, high = sdk.PriorityLow, sdk.PriorityNormal, sdk.PriorityHigh
	step              = 10 * time.Millisecond
)

type sequence struct {
	ticket *Ticket
	name   string
	// steps is how many it still needs.
	steps int
	// done, if set, is called when it has had them.
	done func()
}

func (s *sequence) Ticket() *Ticket { return s.ticket }

// model gives each of its running sequences an equal part of each step.
type model struct {
	Ledger
	slots    int
	preempts bool
	// resumption is what it costs to go on after a preemption.
	resumption       time.Duration
	running, waiting []*sequence
	used             map[string]time.Duration
	preemptions, ids int
}

func newModel(slots int) *model {
	return &model{slots: slots, preempts: true, used: map[string]time.Duration{}}
}

// ask adds a request of n sequences, and returns the first.
func (m *model) ask(tenant string, priority sdk.Priority, n, steps int) *sequence {
	m.ids++
	for range n {
		m.waiting = append(m.waiting, &sequence{ticket: m.Join(tenant, priority, fmt.Sprint(m.ids)), name: tenant, steps: steps})
	}
	return m.waiting[len(m.waiting)-n]
}

// flood keeps that many requests in flight.
func (m *model) flood(tenant string, priority sdk.Priority, requests, steps int) {
	for range requests {
		m.ask(tenant, priority, 1, steps).done = func() { m.flood(tenant, priority, 1, steps) }
	}
}

func move(s *sequence, from, to *[]*sequence) {
	*from, *to = slices.DeleteFunc(*from, func(other *sequence) bool { return other == s }), append(*to, s)
}

func (m *model) step() {
	for len(m.waiting) > 0 {
		s := Next(Contenders(m.waiting))
		if len(m.running) == m.slots {
			waiter, victim, ok := Preemption(m.running, m.waiting)
			if !ok || !m.preempts {
				break
			}
			victim.ticket.Preempt()
			move(victim, &m.running, &m.waiting)
			s, m.preemptions = waiter, m.preemptions+1
		}
		if s.ticket.Take(); s.ticket.preempted {
			s.ticket.Resuming(m.resumption)
		}
		move(s, &m.waiting, &m.running)
	}
	share := step / time.Duration(max(len(m.running), 1))
	for _, s := range slices.Clone(m.running) {
		s.ticket.Use(share)
		if m.used[s.name], s.steps = m.used[s.name]+share, s.steps-1; s.steps == 0 {
			s.ticket.Leave()
			if move(s, &m.running, new([]*sequence)); s.done != nil {
				s.done()
			}
		}
	}
	m.Elapse(step)
}

// run returns each tenant's share of that much time.
func (m *model) run(d time.Duration) map[string]float64 {
	clear(m.used)
	for range d / step {
		m.step()
	}
	shares := map[string]float64{}
	for name, used := range m.used {
		shares[name] = float64(used) / float64(d)
	}
	return shares
}

// wait returns how long a sequence takes to get a slot.
func (m *model) wait(t *testing.T, s *sequence) (waited time.Duration) {
	for needed := s.steps; ; waited += step {
		if m.step(); s.steps < needed {
			return waited
		}
		require.Less(t, waited, time.Hour, "it starves")
	}
}

func TestTenantsGetEqualCompute(t *testing.T) {
	for _, slots := range []int{1, 2, 3, 8, 16} {
		for _, preempts := range []bool{true, false} {
			m := newModel(slots)
			m.preempts = preempts
			m.flood("many and long", normal, 50, 400)
			m.run(time.Minute) // What nobody else wanted is not held against it.
			m.flood("few and short", normal, 2*slots, 7)
			m.flood("between", normal, 20, 90)
			for name, share := range m.run(2 * time.Minute) {
				require.InDelta(t, 1.0/3, share, 0.03, "%s, on %d slots, preempts: %v", name, slots, preempts)
			}
		}
	}
}

func TestEndlessRepliesShareASlot(t *testing.T) {
	for _, slots := range []int{1, 3, 8} {
		m := newModel(slots)
		m.flood("a", normal, slots, 1<<30)
		m.flood("b", normal, slots, 1<<30)
		require.InDelta(t, 0.5, m.run(time.Minute)["a"], 0.03)
		require.LessOrEqual(t, m.preemptions, 60*slots)
	}
}

func TestOneTenantIsServedInOrderAndNeverPreempted(t *testing.T) {
	m := newModel(4)
	var ended []int
	for i := range 100 {
		m.ask("", normal, 1, 200).done = func() { ended = append(ended, i) }
		m.step()
	}
	m.run(time.Minute)
	require.Len(t, ended, 100)
	require.True(t, slices.IsSorted(ended))
	require.Zero(t, m.preemptions)
}

func TestALightTenantNeverWaitsForAFlood(t *testing.T) {
	// A tenant's only slot is its own for a time slice.
	for slots, wait := range map[int]time.Duration{1: timeSlice, 2: 0, 8: 0} {
		m := newModel(slots)
		m.flood("flood", normal, 100, 1000)
		for range 20 {
			m.run(3 * time.Second)
			require.LessOrEqual(t, m.wait(t, m.ask("chat", normal, 1, 20)), wait)
		}
	}
}

func TestUnusedComputeEarnsNoLargeCredit(t *testing.T) {
	m := newModel(8)
	m.flood("flood", normal, 20, 50)
	m.flood("single", normal, 1, 50)
	require.InDelta(t, 1.0/8, m.run(2 * time.Minute)["single"], 0.01, "one request can use only one slot")
	m.flood("single", normal, 100, 50)
	require.InDelta(t, 0.5, m.run(10 * time.Second)["flood"], 0.05)
}

func TestManyChoicesDoNotHoldUpTheNextRequest(t *testing.T) {
	m := newModel(8)
	m.ask("", normal, 128, 100)
	m.run(time.Second / 2)
	require.Zero(t, m.wait(t, m.ask("", normal, 1, 10)))

	for range 15 {
		m.ask("", normal, 128, 100)
	}
	m.run(time.Minute)
	require.Zero(t, m.wait(t, m.ask("", normal, 4, 10)))
}

func TestRequestsOfOneSizeGoInOrder(t *testing.T) {
	m := newModel(4)
	for range 10 {
		m.ask("", normal, 6, 10)
		m.step()
	}
	for len(m.waiting) > 0 {
		last := m.waiting[0].ticket.arrival
		for _, s := range m.running {
			require.Less(t, s.ticket.arrival, last)
		}
		m.step()
	}
	require.Zero(t, m.preemptions)
}

func TestManyChoicesAreNotStarvedBySingleRequests(t *testing.T) {
	m := newModel(4)
	m.flood("", normal, 20, 10)
	m.run(time.Second)
	m.ask("", normal, 10, 10)
	last := m.waiting[len(m.waiting)-1]
	require.Less(t, m.wait(t, last), 10*2*(20*10*step/4), "it gets about a choice in each round of the queue")
}

func TestHigherPriorityPreemptsAtOnce(t *testing.T) {
	for _, pair := range [][2]sdk.Priority{{low, normal}, {normal, high}, {low, high}} {
		m := newModel(1)
		m.flood("key", pair[0], 5, 1<<30)
		m.step()
		require.Zero(t, m.wait(t, m.ask("key", pair[1], 1, 100)))
		m.run(time.Second / 2)
		require.Equal(t, 1, m.preemptions)
	}
}

func TestLowerPrioritiesNeverStarve(t *testing.T) {
	for _, slots := range []int{1, 8} {
		for _, preempts := range []bool{true, false} {
			m := newModel(slots)
			m.preempts = preempts
			m.flood("high", high, 12, 100)
			m.flood("normal", normal, 9, 200)
			m.flood("low", low, 9, 200)
			shares := m.run(5 * time.Minute)
			require.InDelta(t, 0.05, shares["normal"], 0.015, "%d slots, preempts: %v", slots, preempts)
			require.InDelta(t, 0.05, shares["low"], 0.015, "%d slots, preempts: %v", slots, preempts)
		}
	}
}

func TestACostlyResumptionIsPaidBack(t *testing.T) {
	m := newModel(1)
	m.resumption = time.Second
	m.flood("a", normal, 1, 1<<30)
	m.flood("b", normal, 1, 1<<30)
	m.run(10 * time.Minute)
	require.InDelta(t, 600/paybackToEqual, m.preemptions, 3)
	require.LessOrEqual(t, m.wait(t, m.ask("c", high, 1, 1)), paybackToHigher*m.resumption)
}

func TestWhoPrefills(t *testing.T) {
	m := newModel(8)
	running := func(tenant string, priority sdk.Priority, used time.Duration) *sequence {
		s := m.ask(tenant, priority, 1, 1)
		s.ticket.Take()
		s.ticket.Use(used)
		return s
	}
	list := func(all ...*sequence) []*sequence { return all }
	ahead, ahead2, behind := running("ahead", normal, time.Second), running("ahead", normal, 0), running("behind", normal, 0)
	urgent := running("urgent", high, time.Minute)
	require.Equal(t, list(behind), Prefilling(list(ahead, behind, ahead2), nil))
	require.Equal(t, list(urgent), Prefilling(list(ahead, behind, urgent), nil))
	require.Equal(t, list(ahead, ahead2), Prefilling(list(ahead, ahead2), list(behind, urgent)), "nobody has work waiting")

	m.ask("behind", normal, 1, 1)
	require.Empty(t, Prefilling(list(ahead), list(behind)))
	m.ask("urgent", high, 1, 1)
	require.Empty(t, Prefilling(list(behind), list(urgent)))
	require.Equal(t, list(behind), Prefilling(list(behind), list(ahead)))

	for range 2 * starvationRatio * quantum / time.Second {
		urgent.ticket.Use(time.Second)
		m.Elapse(time.Second)
	}
	require.Equal(t, list(behind), Prefilling(list(behind, urgent), list(urgent)), "its priority is due")
}

func TestTheMostServedMakesRoom(t *testing.T) {
	m := newModel(8)
	m.ask("a", normal, 1, 1<<30)
	m.ask("a", normal, 1, 1<<30)
	newest := m.ask("a", normal, 1, 1<<30)
	m.ask("b", normal, 1, 1<<30)
	m.run(time.Second)
	require.Same(t, newest, Last(m.running))
	lowest := m.ask("b", low, 1, 1<<30)
	m.step()
	require.Same(t, lowest, Last(m.running))
}

func TestIdleTenantsAreForgotten(t *testing.T) {
	m := newModel(1)
	for i := range 100 {
		m.ask(fmt.Sprint(i), normal, 1, 100)
		m.run(time.Second)
	}
	require.Less(t, len(m.classes[1].tenants), 3)
}

func TestASlotThatWouldIdleGoesToAnother(t *testing.T) {
	m := newModel(8)
	reader, writer := m.ask("reader", normal, 1, 1), m.ask("writer", normal, 1, 1)
	reader.ticket.Take()
	writer.ticket.Take()
	writer.ticket.Use(prefillLead)
	waiting := []*sequence{m.ask("reader", normal, 1, 1), m.ask("writer", normal, 1, 1)}
	reader.ticket.PassOver()
	m.Elapse(step)
	require.Equal(t, "writer", Next(waiting).name)
	m.Elapse(step)
	require.Equal(t, "reader", Next(waiting).name)
}
