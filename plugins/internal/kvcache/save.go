package kvcache

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// A slot is written behind once it has rested this long, or this long while requests are running, which the
	// copy out of the KV cache pauses.
	restWhenIdle, restWhenBusy = time.Second, 30 * time.Second
	// flushLimit leaves the rest of a stop within the 10 s that a container gets.
	flushLimit = 7 * time.Second
)

func (c *Cache) describe(s *slot) prefix.Live {
	l := prefix.Live{Prefix: prefix.Prefix{Content: s.Content, Prompt: s.promptLen}, Used: s.usedAt, Size: int64(c.snapshotter.StateSize(s.seq))}
	l.Key, l.Save = c.key(s.scope), func(state []byte) error { return c.snapshotter.Save(s.seq, state) }
	return l
}

func (c *Cache) keep(s *slot) {
	if !s.kept {
		s.kept = true
		c.warn(c.store.Keep(c.describe(s)))
	}
}

func (c *Cache) warn(err error) {
	if err != nil {
		c.config.Failed(err)
		hclog.Default().Warn("the prompt cache could not save all its prefixes", "cause", err)
	}
}

// unwritten lists the slots that the disk has not been offered.
func (c *Cache) unwritten() (slots []*slot) {
	for _, s := range c.slots {
		if c.toDisk && s.idle() && !s.written {
			slots = append(slots, s)
		}
	}
	return slots
}

// Unwritten reports that a later [Cache.WriteBehind] has something to do.
func (c *Cache) Unwritten() bool { return c.unwritten() != nil }

// WriteBehind offers the disk one idle sequence. The latest goes first, as it may supersede the others.
func (c *Cache) WriteBehind(idle bool) {
	rest := restWhenBusy
	if idle {
		rest = restWhenIdle
	}
	var latest *slot
	for _, s := range c.unwritten() {
		if c.now().Sub(s.usedAt) >= rest && (latest == nil || s.lastUsed > latest.lastUsed) {
			latest = s
		}
	}
	if latest != nil && !c.store.Writing() {
		latest.written = true
		c.warn(c.store.WriteBehind(c.describe(latest)))
	}
}

// Flush writes all that the disk lacks, for as long as a stop can wait.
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
