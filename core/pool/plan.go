package pool

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// drainAfter is how long a busy model may go on accepting requests while another waits for its memory. The delay lets
// requests be served in batches, instead of with a swap between every two.
const drainAfter = 5 * time.Second

// stuckAfter is how long a load with waiting requests may report no progress, if it blocks another model or replaces
// one.
const stuckAfter = 10 * time.Minute

// phase is the stage of loading or unloading that a model is in.
type phase int

const (
	unloaded phase = iota
	// A model is preparing while it is downloaded and inspected, and then waiting for memory. It holds none in either
	// phase.
	preparing
	waiting
	opening
	loaded
	closing
)

// modelState is everything about a model that [limits.decide] reads.
type modelState struct {
	name            string
	pinned, preload bool
	ttl             time.Duration
	devices         []string
	size
	// keepAlive overrides ttl until the model is unloaded. A negative value means no limit.
	keepAlive sdk.Opt[time.Duration]

	phase phase
	// allocated is set from when the model's memory is reserved until its engine has exited.
	allocated bool
	// running counts the requests that hold the model, and queued those that wait for it.
	running, queued int
	// preloading is set until a preload has been tried.
	preloading bool
	// retired is set once the model has left the config or been replaced. unloadRequested is set by an admin's unload,
	// and stops new requests.
	retired, unloadRequested bool
	// replacing is set for new settings that have yet to load. The earlier settings take over if the load fails.
	replacing bool
	// draining stops new requests, because another model needs the memory.
	draining               bool
	waitingSince, lastUsed time.Time
	// lastProgress is when Open began, or the load last reported a stage.
	lastProgress time.Time
}

func (s *modelState) idle() bool        { return s.phase == loaded && s.running == 0 }
func (s *modelState) leaving() bool     { return s.retired || s.unloadRequested || s.phase == closing }
func (s *modelState) staysPinned() bool { return s.pinned && !s.leaving() }

// idleLimit is how long the model stays loaded after its last request, if there is a limit.
func (s *modelState) idleLimit() (_ time.Duration, limited bool) {
	if d, asked := s.keepAlive.Get(); asked && !s.pinned {
		return d, d >= 0
	}
	return s.ttl, s.ttl > 0
}

// mayEvict reports whether s may evict other. A model with waiting requests may evict any that is not pinned. So may a
// preload, except that only a pinned one evicts another preload. A restart that no request waits for evicts nothing.
func (s *modelState) mayEvict(other *modelState) bool {
	return other.phase >= opening && !other.pinned && (s.queued > 0 || s.preloading && (s.pinned || !other.preload))
}

// reason is why a model is unloaded, as the log and the metrics name it.
type reason string

const (
	evicted  reason = "evicted"
	expired  reason = "ttl"
	byAdmin  reason = "admin"
	byReload reason = "reload"
)

func (r reason) Error() string { return string(r) }

// errDeferred ends a background load that does not fit without evicting a model that it may not evict.
var errDeferred = errors.New("there is no room for it beside the loaded models, so it loads at its next request")

// reservation is the memory that a model is expected to take, and its limit on KV cache tokens, or 0 for no limit.
type reservation struct {
	footprint
	maxKV int
}

// plan lists the actions that the pool must take now.
type plan struct {
	// open holds the models that may load.
	open map[*modelState]reservation
	// end holds the models to stop. The error is a [reason] for an unload, and anything else for a load that cannot go
	// on.
	end   map[*modelState]error
	drain []*modelState
	// evicting holds the models for which others are unloaded or drained.
	evicting []*modelState
	// wake is when to decide again if nothing happens, or zero.
	wake time.Time
}

func (p *plan) wakeBy(t time.Time) {
	if p.wake.IsZero() || t.Before(p.wake) {
		p.wake = t
	}
}

// planner makes one plan. It works on copies of the states, which it updates as if the plan so far had been carried
// out.
type planner struct {
	limits
	plan
	now      time.Time
	original map[*modelState]*modelState
	// present lists the models that hold memory now, and staying those that will once the plan so far is carried out.
	present, staying []*modelState
}

// decide is the whole policy of loading and eviction. It is a pure function: it changes nothing and reads no clock.
func (l limits) decide(states []*modelState, now time.Time) plan {
	p := &planner{limits: l, now: now, original: map[*modelState]*modelState{}}
	p.open, p.end = map[*modelState]reservation{}, map[*modelState]error{}
	var queue []*modelState
	for _, original := range states {
		if original.phase == unloaded {
			continue
		}
		s := new(*original)
		p.original[s] = original
		if why := p.mustUnload(s); why != nil {
			p.stop(s, why)
		} else if s.phase == waiting {
			queue = append(queue, s)
		} else if s.phase >= opening && !s.leaving() && !s.remote {
			p.staying = append(p.staying, s)
		}
		// A model that never opened may be closing too, but it holds no memory.
		if s.allocated && !s.remote {
			p.present = append(p.present, s)
		}
	}
	slices.SortStableFunc(p.staying, func(a, b *modelState) int { return a.lastUsed.Compare(b.lastUsed) })
	p.trim()
	slices.SortStableFunc(queue, func(a, b *modelState) int { return a.waitingSince.Compare(b.waitingSince) })
	for _, s := range queue {
		p.place(s)
	}
	return p.plan
}

func (p *planner) stop(s *modelState, why error) {
	p.end[p.original[s]], s.phase, p.staying = why, closing, without(p.staying, s)
}

// mustUnload returns why a model must be stopped regardless of the other models, or nil.
func (p *planner) mustUnload(s *modelState) error {
	unwanted := s.phase < closing && s.running+s.queued == 0
	limit, limited := s.idleLimit()
	switch {
	case s.unloadRequested && (unwanted || s.idle()):
		return byAdmin
	case s.retired && unwanted:
		return byReload
	case s.replacing && s.phase == opening && s.queued > 0 && p.reached(s.lastProgress.Add(stuckAfter)):
		return errStuck
	case limited && unwanted && s.phase == loaded && p.reached(s.lastUsed.Add(limit)):
		return expired
	}
	return nil
}

// reached reports that a deadline has come. If it has not, the pool decides again when it does.
func (p *planner) reached(deadline time.Time) bool {
	if p.now.Before(deadline) {
		p.wakeBy(deadline)
		return false
	}
	return true
}

// trim evicts idle models when the loaded ones have outgrown the limits, or the limits have shrunk.
func (p *planner) trim() {
	for _, s := range p.staying {
		if others := without(p.staying, s); s.idle() && !s.pinned && (p.needsEviction(s, others) || p.checkCapacity(s, others) != nil) {
			p.stop(s, evicted)
		}
	}
}

// place makes room for a waiting model, and opens it once the room is free.
func (p *planner) place(s *modelState) {
	if s.remote {
		p.open[p.original[s]] = reservation{}
		return
	}
	if err := p.checkCapacity(s, p.staying); err != nil {
		p.stop(s, err)
		return
	}
	reserved := p.reserve(s, p.staying, p.present)
	s.held = reserved.footprint
	victims, enough := p.victims(s)
	if !enough {
		// A model that is still loading may turn out smaller than expected, so wait for it before giving up.
		if s.queued == 0 && !slices.ContainsFunc(p.staying, func(o *modelState) bool { return o.phase != loaded }) {
			p.stop(s, errDeferred)
		}
		return
	}
	p.interrupt(s, victims)
	victims = filter(victims, func(v *modelState) bool { return v.phase != closing })
	switch {
	case !slices.ContainsFunc(victims, func(v *modelState) bool { return !v.idle() }):
		for _, v := range victims {
			p.stop(v, evicted)
		}
	case !p.reached(s.waitingSince.Add(drainAfter)):
		return
	default:
		for _, v := range victims {
			p.drain = append(p.drain, p.original[v])
		}
	}
	if slices.ContainsFunc(victims, func(v *modelState) bool { return v.phase != opening }) {
		p.evicting = append(p.evicting, p.original[s])
	}
	// From here the memory counts as taken, so that models later in the queue cannot have it.
	p.staying = append(without(p.staying, victims...), s)
	// An engine sizes its model by the free VRAM, so two must not open on the same GPU at once.
	racing := filter(p.present, func(o *modelState) bool { return o.phase <= opening && s.competesForGPU(o) })
	p.interrupt(s, racing)
	if len(victims)+len(racing) == 0 && !p.needsEviction(s, p.present) {
		p.open[p.original[s]], p.present = reserved, append(p.present, s)
	}
}

// interrupt stops those loads in the way of s that are stuck, or that no request waits for.
func (p *planner) interrupt(s *modelState, inTheWay []*modelState) {
	for _, o := range filter(inTheWay, func(o *modelState) bool { return o.phase == opening }) {
		deadline, why := o.lastProgress.Add(stuckAfter), errStuck
		if s.queued > 0 && o.queued == 0 {
			deadline, why = s.waitingSince.Add(drainAfter), errAbandoned
		}
		if p.reached(deadline) {
			p.stop(o, why)
		}
	}
}

// victims returns the models that must leave for s: idle ones if they suffice, and the least recently used first.
func (p *planner) victims(s *modelState) (victims []*modelState, enough bool) {
	candidates := filter(p.staying, s.mayEvict)
	if idle := filter(candidates, (*modelState).idle); !p.needsEviction(s, without(p.staying, idle...)) {
		candidates = idle
	} else {
		// Prefer the models that are already draining. A drain that moved from model to model would never end.
		slices.SortStableFunc(candidates, func(a, b *modelState) int {
			return cmp.Or(fair.TrueFirst(a.draining, b.draining), fair.TrueFirst(a.idle(), b.idle()))
		})
	}
	spared := without(p.staying, candidates...)
	if p.needsEviction(s, spared) {
		return nil, false
	}
	for _, c := range slices.Backward(candidates) {
		if with := append(slices.Clip(spared), c); p.needsEviction(s, with) {
			victims = append(victims, c)
		} else {
			spared = with
		}
	}
	return victims, true
}

func filter(states []*modelState, keep func(*modelState) bool) []*modelState {
	return slices.DeleteFunc(slices.Clone(states), func(s *modelState) bool { return !keep(s) })
}

func without(states []*modelState, these ...*modelState) []*modelState {
	return filter(states, func(s *modelState) bool { return !slices.Contains(these, s) })
}
