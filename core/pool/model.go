package pool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/sdk"
)

// Model is a configured model, loaded or not.
type Model struct {
	Name   string
	Config config.Model
	// Created is when the server learned of the model.
	Created time.Time

	pool *Pool
	log  hclog.Logger
	// relaunch is the environment that an engine last asked for, under its name. Only the supervisor uses it.
	relaunch map[string]map[string]string
	// chosen is the engine that last took the model for its own.
	chosen atomic.Pointer[string]

	description   atomic.Pointer[Description]
	inspecting    sync.Mutex
	inspectFailed time.Time

	mu sync.Mutex
	// life is nil while no supervisor runs.
	life     *life
	failures int
	wasReady bool
}

// life is one attempt to load a model, and what became of it. All who wait for the load share it.
type life struct {
	// settled is closed once either instance or err is set.
	settled  chan struct{}
	instance *Instance
	err      *UnavailableError
	// ended is closed when another life has taken its place.
	ended chan struct{}
}

func newLife() *life { return &life{settled: make(chan struct{}), ended: make(chan struct{})} }

// UnavailableError is a model that failed to load, or waits to be restarted.
type UnavailableError struct {
	Cause   *sdk.Error
	RetryAt time.Time
}

func (e *UnavailableError) Error() string { return e.Cause.Error() }
func (e *UnavailableError) Unwrap() error { return e.Cause }

// Acquire returns the loaded model, waiting for its load. The load goes on if ctx ends.
func (m *Model) Acquire(ctx context.Context) (*Instance, error) {
	for {
		l := m.want()
		select {
		case <-l.settled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if l.err != nil {
			return nil, l.err
		}
		select {
		case <-l.instance.process.Lost():
		default:
			return l.instance, nil
		}
		select {
		case <-l.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// want returns the present life, starting a supervisor if there is none.
func (m *Model) want() *life {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life == nil {
		first := newLife()
		m.life = first
		m.pool.supervisors.Go(func() { m.supervise(first) })
	}
	return m.life
}

// Engine names the model's engine. Where the config names none, it is empty until one has seen the model.
func (m *Model) Engine() string {
	if name := m.chosen.Load(); name != nil {
		return *name
	}
	return m.Config.Engine
}

func (m *Model) remember(c host.Choice) {
	if c.Engine != "" {
		m.chosen.Store(&c.Engine)
	}
}

// Status is "loaded", "loading" or "unloaded".
func (m *Model) Status() string {
	status, _ := m.state()
	return status
}

func (m *Model) state() (string, *Instance) {
	m.mu.Lock()
	l := m.life
	m.mu.Unlock()
	if l == nil {
		return "unloaded", nil
	}
	select {
	case <-l.settled:
		if l.instance == nil {
			return "unloaded", nil
		}
		return "loaded", l.instance
	default:
		return "loading", nil
	}
}

func (m *Model) history() (wasReady, failed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.wasReady, m.failures > 0
}

func (m *Model) stats(ctx context.Context) (sdk.Stats, bool) {
	_, instance := m.state()
	if instance == nil || !instance.Info.Abilities.Stats {
		return sdk.Stats{}, false
	}
	stats, err := instance.Backend.(sdk.StatsReporter).Stats(ctx)
	return stats, err == nil
}
