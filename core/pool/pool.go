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

	// ctx bounds every load and every engine, so that they outlast the request that started them.
	ctx         context.Context
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	inspections inspections

	// cacheMu serializes the updates of prompt cache limits. It is locked before mu.
	cacheMu sync.Mutex

	mu     sync.Mutex
	limits limits
	// runners holds only the models that are loaded or wanted, including retired ones, so that planning does not slow
	// down with the number of unused models.
	runners []*runner
	// timer calls reconcile at the plan's next deadline.
	timer *time.Timer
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

// change runs event under the pool's lock, and then reconciles.
func (p *Pool) change(event func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	event()
	p.reconcile()
}

// track adds a runner to those that reconcile looks at.
func (p *Pool) track(r *runner) {
	if !r.tracked {
		r.tracked, p.runners = true, append(p.runners, r)
	}
}

func (p *Pool) states() []*modelState {
	states := make([]*modelState, len(p.runners))
	for i, r := range p.runners {
		states[i] = &r.modelState
	}
	return states
}

// reconcile makes a new plan and carries it out. The caller holds the pool's lock. It never blocks: the slow work
// happens in each model's supervisor goroutine.
func (p *Pool) reconcile() {
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.ctx.Err() != nil {
		return
	}
	now := time.Now()
	plan := p.limits.decide(p.states(), now)
	for _, r := range p.runners {
		r.drain(slices.Contains(plan.drain, &r.modelState))
		if slices.Contains(plan.evicting, &r.modelState) {
			r.run.evicted = true
		}
		reserved, opens := plan.open[&r.modelState]
		switch cause := plan.end[&r.modelState]; {
		case cause != nil:
			r.phase = closing
			r.run.end(cause)
		case opens:
			r.phase, r.allocated, r.held, r.lastProgress, r.run.maxKV = opening, true, reserved.footprint, now, reserved.maxKV
			close(r.run.reserved)
		case r.queued > 0 && r.accepts():
			r.admit()
		case r.phase != unloaded || r.queued == 0 && !r.backgroundLoad:
		case r.inBackoff(now):
			plan.wakeBy(r.failure.RetryAt)
		default:
			r.start()
		}
		r.updateClocks()
	}
	p.runners = slices.DeleteFunc(p.runners, func(r *runner) bool {
		r.tracked = r.phase != unloaded || r.queued > 0 || r.backgroundLoad
		return !r.tracked
	})
	p.started = p.started || !slices.ContainsFunc(p.runners, func(r *runner) bool { return r.preloading })
	if !plan.wake.IsZero() {
		p.timer = time.AfterFunc(plan.wake.Sub(now), func() { p.change(func() {}) })
	}
}
