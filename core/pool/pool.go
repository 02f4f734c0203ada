// Package pool keeps the configured models: it loads each on first use, evicts others to make room, and restarts
// one that crashes. [limits.decide] makes the decisions, and [Pool.settle] carries them out. It is not public API.
package pool

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/report"
)

// Pool is the set of models.
type Pool struct {
	hub     *hub.Client
	spawn   host.SpawnFunc
	metrics *report.Metrics
	log     hclog.Logger
	catalog atomic.Pointer[Catalog]

	// ctx bounds every load and every engine, whichever request began it.
	ctx         context.Context
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	inspections inspections

	// limiting keeps the limits on prompt caches in order. It is taken before mu.
	limiting sync.Mutex

	mu     sync.Mutex
	limits limits
	// runners are those that are loaded or wanted, retired ones included. So models that nobody uses cost a request nothing.
	runners []*runner
	alarm   *time.Timer
	// cancelChecks ends the last reload's checks of changed models.
	cancelChecks context.CancelFunc
	// started is set once the first config's preloads have all been tried.
	started bool
}

// New returns the pool, and begins to load the models marked for preloading.
func New(c *config.Config, downloads *hub.Client, metrics *report.Metrics, log hclog.Logger) *Pool {
	return NewWithSpawn(c, downloads, metrics, log, nil)
}

// NewWithSpawn is New with the [host.Launcher.Spawn] of every engine. Package pooltest uses it.
func NewWithSpawn(c *config.Config, downloads *hub.Client, metrics *report.Metrics, log hclog.Logger, spawn host.SpawnFunc) *Pool {
	p := &Pool{hub: downloads, spawn: spawn, metrics: metrics, log: log}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.inspections.pending = map[*runner]chan struct{}{}
	p.catalog.Store(&Catalog{})
	p.Reload(c)
	metrics.WatchModels(p.scrape)
	return p
}

// Catalog returns the models of the latest config.
func (p *Pool) Catalog() *Catalog { return p.catalog.Load() }

// Models lists the models of the latest config by name.
func (p *Pool) Models() []*Model { return p.Catalog().Models() }

// Close abandons the loads and stops the engines.
func (p *Pool) Close() {
	p.change(p.stop)
	p.supervisors.Wait()
}

// change applies an event under the lock, and acts on what follows from it.
func (p *Pool) change(event func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	event()
	p.settle()
}

func (p *Pool) enlist(r *runner) {
	if !r.enlisted {
		r.enlisted, p.runners = true, append(p.runners, r)
	}
}

func (p *Pool) seats() []*seat {
	seats := make([]*seat, len(p.runners))
	for i, r := range p.runners {
		seats[i] = &r.seat
	}
	return seats
}

// settle carries out a new plan. It waits for nothing: what is slow happens in each model's supervisor.
func (p *Pool) settle() {
	if p.alarm != nil {
		p.alarm.Stop()
	}
	if p.ctx.Err() != nil {
		return
	}
	now := time.Now()
	plan := p.limits.decide(p.seats(), now)
	for _, r := range p.runners {
		r.drain(slices.Contains(plan.drain, &r.seat))
		if slices.Contains(plan.evicting, &r.seat) {
			r.life.evicted = true
		}
		room, opens := plan.open[&r.seat]
		switch cause := plan.end[&r.seat]; {
		case cause != nil:
			r.phase = closing
			r.life.end(cause)
		case opens:
			r.phase, r.placed, r.held, r.heard, r.life.maxKV = opening, true, room.footprint, now, room.maxKV
			close(r.life.room)
		case r.queued > 0 && r.accepts():
			r.admit()
		case r.phase != unloaded || r.queued == 0 && !r.unasked:
		case r.resting(now):
			plan.wakeBy(r.failure.RetryAt)
		default:
			r.start()
		}
		r.tell()
	}
	p.runners = slices.DeleteFunc(p.runners, func(r *runner) bool {
		r.enlisted = r.phase != unloaded || r.queued > 0 || r.unasked
		return !r.enlisted
	})
	p.started = p.started || !slices.ContainsFunc(p.runners, func(r *runner) bool { return r.preloading })
	if !plan.wake.IsZero() {
		p.alarm = time.AfterFunc(plan.wake.Sub(now), func() { p.change(func() {}) })
	}
}
