package kvcache

import (
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// restore puts the best snapshot into an idle slot, where the request will find it, if there is room. It reports false
// while the request waits for the disk.
func (c *Cache) restore(r *Request) bool {
	m := c.bestSnapshot(r, c.liveTokens(r))
	if m.N == 0 || c.config.Alive.Err() != nil {
		return true
	}
	// A restored sequence shares no cells.
	size := max(len(m.Tokens), len(r.Tokens))
	needed := c.reserved() + size
	// The running requests may share fewer cells than they could. Then only the free space shows that a read would be
	// wasted.
	full := c.model.Free() < needed && !slices.ContainsFunc(c.slots, (*slot).idle)
	if full || minCells(slices.Collect(c.running), r.Scope, nil)+size > c.limits.Capacity {
		return true
	}
	loaded := c.load(m.Snapshot)
	if loaded == nil {
		return false
	}
	began := time.Now()
	var into *slot
	if loaded.err == nil {
		if into = c.slotFor(r, m, needed); into != nil {
			loaded.err = c.restoreInto(into, r.Scope, m.Snapshot, loaded.state)
		}
		loaded.state.Release()
	}
	if loaded.err != nil {
		c.drop(m.Snapshot, loaded.err)
		return c.restore(r)
	}
	if into != nil {
		r.restored.Tier = sdk.TierRAM
		r.noteRestore(m.Snapshot, loaded.took+time.Since(began))
	}
	return true
}

// drop removes a snapshot that could not be restored, unless the cause was a lost device.
func (c *Cache) drop(snapshot *prefix.Snapshot, cause error) {
	if c.config.Failed(cause); c.config.Alive.Err() == nil {
		c.store.Drop(snapshot, cause)
	}
}

func (r *Request) noteRestore(snapshot *prefix.Snapshot, took time.Duration) {
	if snapshot.OnDisk() {
		r.restored.Tier = sdk.TierDisk
	}
	// Another request may have begun the read.
	r.restored.Took = min(r.restored.Took+took, time.Since(r.Arrived))
}

func (c *Cache) slotFor(r *Request, m prefix.Match, needed int) *slot {
	c.store.Touch(m.Snapshot, c.now())
	if live := c.lookup(r); live.supersedes() {
		c.truncate(live.slot, 0)
	}
	for c.model.Free() < needed {
		if !c.evictFor(nil, len(m.Tokens)) {
			return nil
		}
	}
	return c.vacate(nil, len(m.Tokens))
}

func (c *Cache) restoreInto(into *slot, scope Scope, snapshot *prefix.Snapshot, state *prefix.State) error {
	began := time.Now()
	if err := c.snapshotter.Restore(into.seq, len(snapshot.Tokens), state.Bytes); err != nil {
		c.clear(into)
		return err
	}
	c.restoring.observe(snapshot.Size(), time.Since(began))
	into.Content, into.scope, into.promptLen = prefix.Content{Tokens: slices.Clone(snapshot.Tokens), Tiles: snapshot.Tiles}, scope, snapshot.Prompt
	c.release(into)
	return nil
}
