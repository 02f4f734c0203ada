package sched

import (
	"context"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// restored says where a waiting job's prefix came from, and how long that took.
type restored struct {
	from sdk.Tier
	took time.Duration
}

// read is a snapshot that another goroutine loads. The fields after done are its own until then.
type read struct {
	snapshot *prefix.Snapshot
	// wanted says that a job has asked for it in this round of admissions.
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

func (t *tiers) readDone() <-chan struct{} {
	if t.read == nil {
		return nil
	}
	return t.read.done
}

// load returns a finished read, or nil if the job must wait for the disk, which serves the first to ask.
func (t *tiers) load(snapshot *prefix.Snapshot) *read {
	if !snapshot.OnDisk() {
		state, err := t.store.Load(context.Background(), snapshot)
		return &read{state: state, err: err}
	}
	if t.read == nil {
		ctx, cancel := context.WithCancel(context.Background())
		r := &read{snapshot: snapshot, cancel: cancel, done: make(chan struct{})}
		t.read = r
		go func() {
			defer close(r.done)
			defer cancel()
			began := time.Now()
			r.state, r.err = t.store.Load(ctx, snapshot)
			r.took = time.Since(began)
		}()
	}
	r := t.read
	if r.snapshot != snapshot || r.cancelled {
		return nil
	}
	// A read that ends in the middle of a round is kept for the job that was first told to wait.
	if r.wanted || !r.finished() {
		r.wanted = true
		return nil
	}
	if t.read = nil; r.err == nil {
		t.reading.observe(snapshot.Size(), r.took)
	}
	return r
}

func (t *tiers) dropUnwantedRead() {
	switch r := t.read; {
	case r == nil:
	case r.wanted:
		r.wanted = false
	case r.finished():
		r.state.Release()
		t.read = nil
	default:
		r.cancelled = true
		r.cancel()
	}
}

// bringBack puts a snapshot into an idle slot, where the job will find it, if there is room. It reports false
// while the job waits for the disk.
func (s *Scheduler) bringBack(j *job, m prefix.Match) bool {
	if m.N == 0 || s.alive.Err() != nil {
		return true
	}
	// A restored sequence shares no cells.
	needed := s.reserved() + max(len(m.Tokens), len(j.tokens))
	// The running jobs may share less than they could, and then only the free space shows that a read would be wasted.
	full := s.model.Free() < needed && !slices.ContainsFunc(s.cache.slots, (*slot).idle)
	if full || s.leastHeldWith(j.scope, nil)+needed > s.limits.Capacity {
		return true
	}
	r := s.tiers.load(m.Snapshot)
	if r == nil {
		return false
	}
	began := time.Now()
	var into *slot
	if r.err == nil {
		if into = s.slotFor(j, m, needed); into != nil {
			r.err = s.tiers.restore(into, j.scope, m.Snapshot, r.state)
		}
		r.state.Release()
	}
	if r.err != nil {
		s.drop(m.Snapshot, r.err)
		return s.bringBack(j, s.tiers.best(j, s.atHand(j)))
	}
	if into != nil {
		j.restored.from = sdk.TierRAM
		j.noteRestore(m.Snapshot, r.took+time.Since(began))
	}
	return true
}

// drop removes a snapshot that could not be restored, unless the fault was the device's.
func (s *Scheduler) drop(snapshot *prefix.Snapshot, cause error) {
	if _ = s.notice(cause); s.alive.Err() == nil {
		s.tiers.store.Drop(snapshot, cause)
	}
}

func (j *job) noteRestore(snapshot *prefix.Snapshot, took time.Duration) {
	if snapshot.OnDisk() {
		j.restored.from = sdk.TierDisk
	}
	// Another job may have begun the read.
	j.restored.took = min(j.restored.took+took, time.Since(j.arrived))
}

func (s *Scheduler) slotFor(j *job, m prefix.Match, needed int) *slot {
	s.tiers.store.Touch(m.Snapshot, s.now())
	if live := s.cache.lookup(j); live.supersedes() {
		s.cache.truncate(live.slot, 0)
	}
	for s.model.Free() < needed {
		if !s.cache.evictFor(nil, len(m.Tokens)) {
			return nil
		}
	}
	return s.cache.vacate(nil, len(m.Tokens))
}

func (t *tiers) restore(into *slot, scope scope, snapshot *prefix.Snapshot, state *prefix.State) error {
	began := time.Now()
	if err := t.model.Restore(into.seq, len(snapshot.Tokens), state.Bytes); err != nil {
		t.cache.clear(into)
		return err
	}
	t.restoring.observe(snapshot.Size(), time.Since(began))
	into.content, into.scope, into.promptLen = content{slices.Clone(snapshot.Tokens), snapshot.Tiles}, scope, snapshot.Prompt
	t.cache.release(into)
	return nil
}
