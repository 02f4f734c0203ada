package pool

import (
	"context"
	"time"

	"github.com/tacho/tacho/sdk"
)

const (
	maxBackoff = time.Minute
	// steadyAfter is how long an engine must have run for its crash to count as a first one.
	steadyAfter = time.Minute
	// closeTimeout lets an engine write its prompt cache to disk.
	closeTimeout = 9 * time.Second
)

// backoff is the wait after that many failures in a row: none, then 1 s, doubling.
func backoff(failures int) time.Duration {
	if failures <= 1 {
		return 0
	}
	return min(time.Second<<min(failures-2, 10), maxBackoff)
}

// supervise loads the model and keeps it running until the pool closes. After a failed load it tries
// again only for a preloaded model; another waits for its next request.
func (m *Model) supervise(l *life) {
	ctx := m.pool.ctx
	for l != nil {
		instance, err := m.load(ctx)
		if err == nil {
			m.serve(ctx, l, instance)
			l, err = newLife(), sdk.Errorf(sdk.Unavailable, "its engine crashed")
			m.replace(l)
		} else if ctx.Err() == nil {
			m.log.Error("the model failed to load", "engine", m.Engine(), "error", err)
			m.pool.metrics.Loaded(m.Name, false)
		}
		if ctx.Err() != nil {
			m.refuse(l, sdk.Errorf(sdk.Unavailable, "the server is shutting down"), 0)
			return
		}
		wait := backoff(m.countFailure())
		if instance == nil {
			wait = max(wait, time.Second)
		} else if wait == 0 {
			continue
		}
		m.refuse(l, err, wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if l = nil; instance != nil || m.Config.Preload {
			l = newLife()
		}
		m.replace(l)
	}
}

// serve offers the instance to requests, until it crashes or the pool closes.
func (m *Model) serve(ctx context.Context, l *life, instance *Instance) {
	m.mu.Lock()
	m.wasReady = true
	m.mu.Unlock()
	m.pool.metrics.Loaded(m.Name, true)
	l.instance = instance
	close(l.settled)
	since := time.Now()
	select {
	case <-ctx.Done():
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		if err := instance.Backend.Close(closing); err != nil {
			m.log.Warn("the engine did not close its model", "engine", m.Engine(), "error", err)
		}
		instance.process.Kill()
	case <-instance.process.Lost():
		instance.process.Crashed()
		m.pool.metrics.Restarted(m.Name)
		if time.Since(since) > steadyAfter {
			m.mu.Lock()
			m.failures = 0
			m.mu.Unlock()
		}
	}
}

func (m *Model) countFailure() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures++
	return m.failures
}

func (m *Model) refuse(l *life, cause error, wait time.Duration) {
	l.err = &UnavailableError{
		Cause:   sdk.Errorf(sdk.Unavailable, "model %q is not available: %v", m.Name, cause),
		RetryAt: time.Now().Add(wait),
	}
	close(l.settled)
}

func (m *Model) replace(next *life) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.life.ended)
	m.life = next
}
