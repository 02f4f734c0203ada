package kvcache

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

// Config is a cache's settings.
type Config struct {
	Limits
	// Store sets the RAM and disk budgets for the prefixes that are evicted from a [Snapshotter].
	Store prefix.Config
	// EndsMessage reports whether a token ends a chat message. A chat may be edited after such a token.
	EndsMessage func(token int32) bool
	Now         func() time.Time
	// Failed is called with each error in saving or restoring. If the error means that the device is lost, Failed must
	// cancel Alive.
	Failed func(error)
	Alive  context.Context
}

// Cache is a model's live prefixes, with their snapshots and checkpoints in RAM and on disk. Only the goroutine that
// uses the model may use it. It never blocks on the disk, except in Flush and Close.
type Cache struct {
	*Live
	config Config
	// snapshotter is nil if nothing is stored.
	snapshotter Snapshotter
	// checkpointer is nil unless the model needs checkpoints and a tier can store them.
	checkpointer Checkpointer
	store        *prefix.Store
	toDisk       bool
	// These are measured costs: prefill for each token, and the others for each byte.
	prefill, restoring, reading rate
	// read is the disk read in progress, or nil. There is at most one.
	read *read
	// warnOfNoCheckpoints logs only once.
	warnOfNoCheckpoints func()
}

// New returns the cache of a model whose sequences are empty.
func New(model Model, config Config) *Cache {
	c := &Cache{
		Live: NewLive(model, config.Limits, config.Now), config: config,
		prefill: rate{1e-3, 256}, restoring: rate{0.5e-9, 256 << 20}, reading: rate{1e-9, 256 << 20},
	}
	c.warnOfNoCheckpoints = sync.OnceFunc(func() {
		hclog.Default().Warn("there is no room for checkpoints, so this model will compute many prompts again: raise cache.ram or memory.ram, or set cache.disk")
	})
	layout, room := "", config.Store
	if model, ok := model.(Snapshotter); ok && (room.RAM != nil || room.Disk > 0) {
		c.snapshotter, c.toDisk, layout, c.onEvict = model, room.Disk > 0, model.Layout(), c.offload
		if !c.limits.CutsAnywhere() {
			c.checkpointer, _ = model.(Checkpointer)
		}
	} else {
		room = prefix.Config{}
		if !c.limits.CutsAnywhere() {
			c.warnOfNoCheckpoints()
		}
	}
	c.store = prefix.Open(room, layout, c.limits.CutsAnywhere())
	return c
}

// LimitRAM bounds the snapshots in RAM, and reports whether they need a [Cache.Trim] for that. Any goroutine may call it.
func (c *Cache) LimitRAM(bytes int64) (exceeded bool) {
	c.store.Limit(bytes)
	return prefix.Allocated() > bytes
}

// Trim moves snapshots out of RAM until the rest fit.
func (c *Cache) Trim() { c.store.Trim() }

// Close gives up on what is not yet written, and frees the snapshots.
func (c *Cache) Close() {
	if c.read != nil {
		c.read.cancel()
		<-c.read.done
		c.read.state.Release()
	}
	c.store.Close()
}

func (c *Cache) key(s Scope) prefix.Key { return c.store.Key(s.Client, s.Adapters) }
