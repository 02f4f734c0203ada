package pool

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
)

// patience is how long a busy model may go on taking requests while another waits for its room. Until then
// requests are served in batches, and not with a swap between each two.
const patience = 5 * time.Second

// stuckAfter is how long a load that requests wait for may be silent, while it holds up another model or replaces one.
const stuckAfter = 10 * time.Minute

// phase is how far a model is on its way into memory, or out.
type phase int

const (
	unloaded phase = iota
	// preparing is downloading and inspecting, and waiting is for room. Neither holds memory.
	preparing
	waiting
	opening
	loaded
	closing
)

// seat is all that decisions know of a model.
type seat struct {
	name            string
	pinned, preload bool
	ttl             time.Duration
	devices         []string
	size
	// keepAlive stands in for ttl until the model is unloaded. A negative one has no end.
	keepAlive sdk.Opt[time.Duration]

	phase phase
	// placed is set from when the model may open until its engine is gone.
	placed bool
	// running counts the requests that hold the model, and queued those that wait to.
	running, queued int
	// preloading is set until a preload has been tried.
	preloading bool
	// retired has left the config. dismissed is to be unloaded at an admin's word, and takes no more requests.
	retired, dismissed bool
	// replacing has yet to load, and an earlier config of the model takes over if it cannot.
	replacing bool
	// draining takes no more requests, because another model needs its room.
	draining               bool
	waitingSince, lastUsed time.Time
	// heard is when its load began, or last reported a stage.
	heard time.Time
}

func (s *seat) idle() bool      { return s.phase == loaded && s.running == 0 }
func (s *seat) leaving() bool   { return s.retired || s.dismissed || s.phase == closing }
func (s *seat) immovable() bool { return s.pinned && !s.leaving() }

// idleLimit is how long the model stays loaded after its last request, if there is a limit.
func (s *seat) idleLimit() (_ time.Duration, limited bool) {
	if d, asked := s.keepAlive.Get(); asked && !s.pinned {
		return d, d >= 0
	}
	return s.ttl, s.ttl > 0
}

// mayEvict lets a preload displace what merely happens to be loaded, and a restart that nobody waits for nothing.
func (s *seat) mayEvict(other *seat) bool {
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

// errPutOff ends a load that no request waits for, and that would have to evict what it may not.
var errPutOff = errors.New("there is no room for it beside the loaded models, so it loads at its next request")

// room is the memory that a model is expected to take, and the most KV tokens that it may have, or 0 for no limit.
type room struct {
	footprint
	maxKV int
}

// plan is what to do now.
type plan struct {
	// open holds the models that may load.
	open map[*seat]room
	// end holds those to unload, for a [reason], and those that cannot load, for any other error.
	end   map[*seat]error
	drain []*seat
	// evicting holds the models for which others are unloaded or drained.
	evicting []*seat
	// wake is when to decide again if nothing happens, or zero.
	wake time.Time
}

func (p *plan) wakeBy(t time.Time) {
	if p.wake.IsZero() || t.Before(p.wake) {
		p.wake = t
	}
}

// planner makes one plan. It works on copies, which show the models as they will be.
type planner struct {
	limits
	plan
	now      time.Time
	original map[*seat]*seat
	// present holds memory now. staying will hold it once the plan so far has been carried out.
	present, staying []*seat
}

// decide is the whole policy. It changes nothing and reads no clock.
func (l limits) decide(seats []*seat, now time.Time) plan {
	p := &planner{limits: l, now: now, original: map[*seat]*seat{}}
	p.open, p.end = map[*seat]room{}, map[*seat]error{}
	var queue []*seat
	for _, original := range seats {
		if original.phase == unloaded {
			continue
		}
		s := new(*original)
		p.original[s] = original
		if why := p.due(s); why != nil {
			p.stop(s, why)
		} else if s.phase == waiting {
			queue = append(queue, s)
		} else if s.phase >= opening && !s.leaving() && !s.weightless {
			p.staying = append(p.staying, s)
		}
		// One that never opened may be closing too, but it has no place to give up.
		if s.placed && !s.weightless {
			p.present = append(p.present, s)
		}
	}
	slices.SortStableFunc(p.staying, func(a, b *seat) int { return a.lastUsed.Compare(b.lastUsed) })
	p.trim()
	slices.SortStableFunc(queue, func(a, b *seat) int { return a.waitingSince.Compare(b.waitingSince) })
	for _, s := range queue {
		p.place(s)
	}
	return p.plan
}

func (p *planner) stop(s *seat, why error) {
	p.end[p.original[s]], s.phase, p.staying = why, closing, without(p.staying, s)
}

// due returns why a model must go whatever the others do, or nil.
func (p *planner) due(s *seat) error {
	unwanted := s.phase < closing && s.running+s.queued == 0
	limit, limited := s.idleLimit()
	switch {
	case s.dismissed && (unwanted || s.idle()):
		return byAdmin
	case s.retired && unwanted:
		return byReload
	case s.replacing && s.phase == opening && s.queued > 0 && p.reached(s.heard.Add(stuckAfter)):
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
		if others := without(p.staying, s); s.idle() && !s.pinned && (p.crowded(s, others) || p.refusal(s, others) != nil) {
			p.stop(s, evicted)
		}
	}
}

// place makes room for a waiting model, and opens it once the room is free.
func (p *planner) place(s *seat) {
	if s.weightless {
		p.open[p.original[s]] = room{}
		return
	}
	if err := p.refusal(s, p.staying); err != nil {
		p.stop(s, err)
		return
	}
	allotted := p.allot(s, p.staying, p.present)
	s.held = allotted.footprint
	victims, enough := p.victims(s)
	if !enough {
		// One that is loading may turn out smaller than expected.
		if s.queued == 0 && !slices.ContainsFunc(p.staying, func(o *seat) bool { return o.phase != loaded }) {
			p.stop(s, errPutOff)
		}
		return
	}
	p.interrupt(s, victims)
	victims = only(victims, func(v *seat) bool { return v.phase != closing })
	switch {
	case !slices.ContainsFunc(victims, func(v *seat) bool { return !v.idle() }):
		for _, v := range victims {
			p.stop(v, evicted)
		}
	case !p.reached(s.waitingSince.Add(patience)):
		return
	default:
		for _, v := range victims {
			p.drain = append(p.drain, p.original[v])
		}
	}
	if slices.ContainsFunc(victims, func(v *seat) bool { return v.phase != opening }) {
		p.evicting = append(p.evicting, p.original[s])
	}
	// From here the room is promised, so that those who came later cannot take it.
	p.staying = append(without(p.staying, victims...), s)
	// An engine plans by the free VRAM that it sees, so two must not look at once.
	racing := only(p.present, func(o *seat) bool { return o.phase <= opening && s.competesForGPU(o) })
	p.interrupt(s, racing)
	if len(victims)+len(racing) == 0 && !p.crowded(s, p.present) {
		p.open[p.original[s]], p.present = allotted, append(p.present, s)
	}
}

// interrupt ends the loads, among the models in the way of s, that nobody waits for or that are stuck.
func (p *planner) interrupt(s *seat, inTheWay []*seat) {
	for _, o := range only(inTheWay, func(o *seat) bool { return o.phase == opening }) {
		deadline, why := o.heard.Add(stuckAfter), errStuck
		if s.queued > 0 && o.queued == 0 {
			deadline, why = s.waitingSince.Add(patience), errAbandoned
		}
		if p.reached(deadline) {
			p.stop(o, why)
		}
	}
}

// victims returns the models that must leave for s: idle ones if they suffice, and the least recently used first.
func (p *planner) victims(s *seat) (victims []*seat, enough bool) {
	candidates := only(p.staying, s.mayEvict)
	if idle := only(candidates, (*seat).idle); !p.crowded(s, without(p.staying, idle...)) {
		candidates = idle
	} else {
		// A drain that moved from model to model would never end.
		slices.SortStableFunc(candidates, func(a, b *seat) int { return cmp.Or(first(a.draining, b.draining), first(a.idle(), b.idle())) })
	}
	spared := without(p.staying, candidates...)
	if p.crowded(s, spared) {
		return nil, false
	}
	for _, c := range slices.Backward(candidates) {
		if with := append(slices.Clip(spared), c); p.crowded(s, with) {
			victims = append(victims, c)
		} else {
			spared = with
		}
	}
	return victims, true
}

// first sorts true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func only(seats []*seat, keep func(*seat) bool) []*seat {
	return slices.DeleteFunc(slices.Clone(seats), func(s *seat) bool { return !keep(s) })
}

func without(seats []*seat, these ...*seat) []*seat {
	return only(seats, func(s *seat) bool { return !slices.Contains(these, s) })
}
