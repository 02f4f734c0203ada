package pool

import (
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/core/report"
)

// Status is a model's state at one moment.
type Status struct {
	// State is "loaded", "loading" or "unloaded".
	State string
	// RAM and VRAM are the bytes that the model counts for or, out of memory, is known to need. They are 0 if unknown.
	RAM, VRAM int64
	// Requests are running or waiting.
	Requests int
	LastUsed time.Time
	// Expires is when a loaded model is unloaded if no other request comes, or zero for never. For a busy one it is the earliest.
	Expires time.Time
	// Err is why the model is not loaded, if something went wrong.
	Err error
}

// Snapshot returns the models' states, all of the same moment, and the memory that is in use.
func (p *Pool) Snapshot(models ...*Model) ([]Status, report.Memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	states := make([]Status, len(models))
	for i, m := range models {
		states[i] = m.runner().status()
	}
	return states, p.memory()
}

// State is that of [Status].
func (m *Model) State() string {
	states, _ := m.runner().pool.Snapshot(m)
	return states[0].State
}

func (r *runner) status() Status {
	s, memory := Status{State: "unloaded", Requests: r.running + r.queued, LastUsed: r.lastUsed}, r.used.Or(r.wanted)
	switch {
	case r.phase == loaded:
		s.State, memory, s.Expires = "loaded", r.held, r.expires(time.Now())
	case r.phase == opening:
		s.State, memory = "loading", r.held
	case r.phase == preparing || r.phase == waiting || r.queued > 0:
		s.State = "loading"
	}
	if s.RAM, s.VRAM = memory.ram, memory.vram; r.failure != nil {
		s.Err = r.failure
	} else if flaw := r.flaw(); flaw != nil {
		s.Err = flaw
	}
	return s
}

func (s *seat) expires(now time.Time) time.Time {
	switch limit, limited := s.idleLimit(); {
	case s.leaving() || s.draining:
		return now
	case !limited:
		return time.Time{}
	case s.running > 0:
		return now.Add(limit)
	default:
		return s.lastUsed.Add(limit)
	}
}

func (p *Pool) memory() report.Memory {
	seats := p.seats()
	used := sum(seats)
	return report.Memory{RAMUsed: used.ram, RAMBudget: p.limits.ramBudget(), VRAMUsed: used.vram, VRAMBudget: p.limits.wholeVRAMBudget(seats)}
}

// Health is "loading" until each of the first preloads has been tried. One broken model must not take the others out
// of service, so it is "error" only while all are preloaded and none works.
func (p *Pool) Health() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.started:
		return "loading"
	case len(p.Models()) == 0, slices.ContainsFunc(p.Models(), func(m *Model) bool { return !m.runner().preload || m.runner().failure == nil }):
		return "ok"
	}
	return "error"
}

// scrape asks the loaded models for their figures, which is no use of them.
func (p *Pool) scrape() ([]report.ModelState, report.Memory) {
	var asking sync.WaitGroup
	defer asking.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	models := slices.DeleteFunc(slices.Clone(p.Models()), func(m *Model) bool { return m.Config.Found && m.runner().lastUsed.IsZero() })
	states := make([]report.ModelState, len(models))
	for i, m := range models {
		r := m.runner()
		states[i] = report.ModelState{Name: m.Name, Loaded: r.phase == loaded}
		if l := r.life; r.phase == loaded {
			l.calls.Add(1)
			asking.Go(func() {
				defer l.calls.Done()
				states[i].Stats, states[i].HasStats = l.instance.stats(p.ctx)
			})
		}
	}
	return states, p.memory()
}
