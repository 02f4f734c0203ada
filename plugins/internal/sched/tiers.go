package sched

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// A slot is written behind once it has rested this long, or this long while requests are running, which the
	// copy out of the KV cache pauses.
	restWhenIdle, restWhenBusy = time.Second, 30 * time.Second
	// reviewEvery is how often a loop with nothing to compute looks for such slots, and for cancelled jobs.
	reviewEvery = 100 * time.Millisecond
	// flushLimit leaves the rest of a stop within the 10 s that a container gets.
	flushLimit = 7 * time.Second
)

// tiers moves idle slots to the store, and decides which snapshots come back.
type tiers struct {
	cache *cache
	// model is nil if nothing is stored.
	model kvcache.Snapshotter
	// checkpointer is nil unless the model needs checkpoints, and there is a place for them.
	checkpointer kvcache.Checkpointer
	store        *prefix.Store
	toDisk       bool
	notice       func(error) error
	// prefill is by the token, and the others by the byte.
	prefill, restoring, reading rate
	// read is the one snapshot that may be on its way from the disk.
	read *read
	// warnOfNoCheckpoints logs only once.
	warnOfNoCheckpoints func()
}

func newTiers(c *cache, config prefix.Config, notice func(error) error) *tiers {
	t := &tiers{
		cache: c, notice: notice,
		prefill: rate{1e-3, 256}, restoring: rate{0.5e-9, 256 << 20}, reading: rate{1e-9, 256 << 20},
	}
	t.warnOfNoCheckpoints = sync.OnceFunc(func() {
		hclog.Default().Warn("there is no room for checkpoints, so this model will compute many prompts again: raise cache.ram or memory.ram, or set cache.disk")
	})
	layout := ""
	if model, ok := c.model.(kvcache.Snapshotter); ok && (config.RAM != nil || config.Disk > 0) {
		t.model, t.toDisk, layout, c.leaving = model, config.Disk > 0, model.Layout(), t.keep
		if !c.limits.cutsAnywhere() {
			t.checkpointer, _ = model.(kvcache.Checkpointer)
		}
	} else {
		config = prefix.Config{}
		if !c.limits.cutsAnywhere() {
			t.warnOfNoCheckpoints()
		}
	}
	t.store = prefix.Open(config, layout, c.limits.cutsAnywhere())
	return t
}

func (t *tiers) key(s scope) prefix.Key { return t.store.Key(s.client, s.adapters) }

func (t *tiers) live(s *slot) prefix.Live {
	l := prefix.Live{Prefix: prefix.Prefix{Content: s.stored(), Prompt: s.promptLen}, Used: s.usedAt, Size: int64(t.model.StateSize(s.seq))}
	l.Key, l.Save = t.key(s.scope), func(state []byte) error { return t.model.Save(s.seq, state) }
	return l
}

func (t *tiers) keep(s *slot) {
	if !s.kept {
		s.kept = true
		t.warn(t.store.Keep(t.live(s)))
	}
}

func (t *tiers) warn(err error) {
	if t.notice(err) != nil {
		hclog.Default().Warn("the prompt cache could not save all its prefixes", "cause", err)
	}
}

// unwritten lists the slots that the disk has not been offered.
func (t *tiers) unwritten() (slots []*slot) {
	for _, s := range t.cache.slots {
		if t.toDisk && s.idle() && !s.written {
			slots = append(slots, s)
		}
	}
	return slots
}

// writeBehind offers the disk one slot. The latest goes first, as it may supersede the others.
func (t *tiers) writeBehind(idle bool) {
	rest := restWhenBusy
	if idle {
		rest = restWhenIdle
	}
	var latest *slot
	for _, s := range t.unwritten() {
		if t.cache.now().Sub(s.usedAt) >= rest && (latest == nil || s.lastUsed > latest.lastUsed) {
			latest = s
		}
	}
	if latest != nil && !t.store.Writing() {
		latest.written = true
		t.warn(t.store.WriteBehind(t.live(latest)))
	}
}

func (t *tiers) flush() {
	if !t.toDisk {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushLimit)
	defer cancel()
	var live []prefix.Live
	for _, s := range t.cache.slots {
		if s.idle() {
			live = append(live, t.live(s))
		}
	}
	t.warn(t.store.Flush(ctx, live))
}

func (t *tiers) close() {
	if t.read != nil {
		t.read.cancel()
		<-t.read.done
		t.read.state.Release()
	}
	t.store.Close()
}

// rate is the seconds that a unit of work takes.
type rate struct {
	seconds float64
	// inertia is the work that would move the estimate halfway.
	inertia float64
}

// observe believes only so much of a slow case, which may be a stall of the machine.
func (r *rate) observe(units int64, took time.Duration) {
	if n := float64(units); n > 0 {
		r.seconds += (min(took.Seconds()/n, 4*r.seconds) - r.seconds) * n / (n + r.inertia)
	}
}

func (t *tiers) prefilled(batch []work, took time.Duration) {
	tokens := 0
	for _, w := range batch {
		tokens += len(w.Tokens)
	}
	t.prefill.observe(int64(tokens), took)
}

// best finds the snapshot that saves a job the most time, beyond the live tokens that it can reuse.
func (t *tiers) best(j *job, live int) (best prefix.Match) {
	if t.model == nil || j.restored.from != 0 {
		return best
	}
	most := 0.0
	for _, m := range t.store.Find(t.wanted(j), live+worthWaitingFor-1) {
		saved := t.saves(m, live)
		if !t.cache.limits.cutsAnywhere() && m.N < len(m.Tokens) {
			c, rolledBack := t.bestCheckpoint(j, live, m.N)
			m.N, saved = c.N, rolledBack-t.takes(m.Snapshot)
		}
		if saved > most && len(m.Tokens) <= t.cache.limits.Capacity {
			best, most = m, saved
		}
	}
	return best
}

func (t *tiers) wanted(j *job) prefix.Prefix {
	return prefix.Prefix{Key: t.key(j.scope), Content: reusable(j).stored()}
}

// saves is the seconds gained by a restore, over going on from the live tokens.
func (t *tiers) saves(m prefix.Match, live int) float64 {
	return float64(m.N-live)*t.prefill.seconds - t.takes(m.Snapshot)
}

func (t *tiers) takes(snapshot *prefix.Snapshot) float64 {
	perByte := t.restoring.seconds
	if snapshot.OnDisk() {
		perByte += t.reading.seconds
	}
	return float64(snapshot.Size()) * perByte
}
