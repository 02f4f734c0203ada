package kvcache

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// A slot is written to disk once it has been idle this long. The delay is longer while requests are running,
	// because the copy out of the KV cache pauses them.
	writeDelayIdle, writeDelayBusy = time.Second, 30 * time.Second
	// flushLimit keeps a shutdown within the 10 s that a container is given to stop.
	flushLimit = 7 * time.Second
)

func (c *Cache) describe(s *slot) prefix.Live {
	l := prefix.Live{Prefix: prefix.Prefix{Content: s.Content, Prompt: s.promptLen}, Used: s.usedAt, Size: int64(c.snapshotter.StateSize(s.seq))}
	l.Key, l.Save = c.key(s.scope), func(state []byte) error { return c.snapshotter.Save(s.seq, state) }
	return l
}

// offload offers a slot to the store before it is evicted.
func (c *Cache) offload(s *slot) {
	if !s.offeredToRAM {
		s.offeredToRAM = true
		c.warn(c.store.Put(c.describe(s)))
	}
}

func (c *Cache) warn(err error) {
	if err != nil {
		c.config.Failed(err)
		hclog.Default().Warn("the prompt cache could not save all its prefixes", "cause", err)
	}
}

// unwritten lists the idle slots that have not been offered to the disk.
func (c *Cache) unwritten() (slots []*slot) {
	for _, s := range c.slots {
		if c.toDisk && s.idle() && !s.offeredToDisk {
			slots = append(slots, s)
		}
	}
	return slots
}

// Unwritten reports whether a later [Cache.WriteBehind] has something to write.
func (c *Cache) Unwritten() bool { return c.unwritten() != nil }

// WriteBehind offers one idle sequence to the disk. The most recent goes first, as it may supersede the others. idle
// says that no request is waiting or running.
func (c *Cache) WriteBehind(idle bool) {
	delay := writeDelayBusy
	if idle {
		delay = writeDelayIdle
	}
	var latest *slot
	for _, s := range c.unwritten() {
		if c.now().Sub(s.usedAt) >= delay && (latest == nil || s.lastUsed > latest.lastUsed) {
			latest = s
		}
	}
	if latest != nil && !c.store.Writing() {
		latest.offeredToDisk = true
		c.warn(c.store.WriteBehind(c.describe(latest)))
	}
}

// Flush writes everything that the disk lacks, for at most flushLimit. It is for a shutdown.
func (c *Cache) Flush() {
	if !c.toDisk {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushLimit)
	defer cancel()
	var live []prefix.Live
	for _, s := range c.slots {
		if s.idle() {
			live = append(live, c.describe(s))
		}
	}
	c.warn(c.store.Flush(ctx, live))
}
