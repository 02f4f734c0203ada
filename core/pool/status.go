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
	// RAM and VRAM are the bytes that the model holds or, if it is not loaded, is expected to need. They are 0 if
	// unknown.
	RAM, VRAM int64
	// Requests counts the running and the waiting requests.
	Requests int
	LastUsed time.Time
	// Expires is when a loaded model will be unloaded if no other request comes, or zero for never. For a busy model it
	// is the earliest possible time.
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

// State returns the model's [Status.State].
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
	} else if fileError := r.fileError(); fileError != nil {
		s.Err = fileError
	}
	return s
}

func (s *modelState) expires(now time.Time) time.Time {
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
	states := p.states()
	used := sum(states)
	return report.Memory{RAMUsed: used.ram, RAMBudget: p.limits.ramBudget(), VRAMUsed: used.vram, VRAMBudget: p.limits.wholeVRAMBudget(states)}
}

// Health is "loading" until each preload of the first config has been tried, and then "ok". It is "error" only while
// every model is preloaded and has failed, so that one broken model does not take the others out of service.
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

// scrape collects the loaded models' statistics for the metrics. That does not count as use of a model.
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
		if run := r.run; r.phase == loaded {
			run.calls.Add(1)
			asking.Go(func() {
				defer run.calls.Done()
				states[i].Stats, states[i].HasStats = run.instance.stats(p.ctx)
			})
		}
	}
	return states, p.memory()
}
