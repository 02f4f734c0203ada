package kvcache

import (
	"context"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

// read is a snapshot that another goroutine loads from disk. That goroutine owns the fields after done until it closes
// done.
type read struct {
	snapshot *prefix.Snapshot
	// wanted says that a request has asked for it in this round of admissions.
	wanted, cancelled bool
	cancel            context.CancelFunc
	done              chan struct{}
	state             *prefix.State
	err               error
	took              time.Duration
}

func (r *read) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Reading returns a channel that is closed when the disk read of a [Cache.Fetch] ends, or nil if there is no read.
func (c *Cache) Reading() <-chan struct{} {
	if c.read == nil {
		return nil
	}
	return c.read.done
}

// load returns a finished read, or nil if the request must wait. The disk reads one snapshot at a time, for the first
// request that asks.
func (c *Cache) load(snapshot *prefix.Snapshot) *read {
	if !snapshot.OnDisk() {
		state, err := c.store.Load(context.Background(), snapshot)
		return &read{state: state, err: err}
	}
	if c.read == nil {
		ctx, cancel := context.WithCancel(context.Background())
		r := &read{snapshot: snapshot, wanted: true, cancel: cancel, done: make(chan struct{})}
		c.read = r
		go func() {
			defer close(r.done)
			defer cancel()
			began := time.Now()
			r.state, r.err = c.store.Load(ctx, snapshot)
			r.took = time.Since(began)
		}()
	}
	r := c.read
	if r.snapshot != snapshot || r.cancelled {
		return nil
	}
	// A read that ends in the middle of a round is kept for the request that was first told to wait.
	if r.wanted || !r.finished() {
		r.wanted = true
		return nil
	}
	if c.read = nil; r.err == nil {
		c.reading.observe(snapshot.Size(), r.took)
	}
	return r
}

// EndAdmissions ends a round of admissions. It cancels a disk read that no request asked for in that round.
func (c *Cache) EndAdmissions() {
	switch r := c.read; {
	case r == nil:
	case r.wanted:
		r.wanted = false
	case r.finished():
		r.state.Release()
		c.read = nil
	default:
		r.cancelled = true
		r.cancel()
	}
}
