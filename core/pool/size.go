package pool

import (
	"cmp"
	"context"
	"time"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/sdk"
)

const (
	measureEvery = 10 * time.Second
	statsTimeout = time.Second
	// leastContext is as far as an engine shrinks a context that the config leaves open.
	leastContext = 512
)

// footprint is memory in bytes. What is unknown counts as nothing.
type footprint struct{ ram, vram int64 }

func sum(seats []*seat) (total footprint) {
	for _, s := range seats {
		total.ram, total.vram = total.ram+s.held.ram, total.vram+s.held.vram
	}
	return total
}

// size is what is known of a model's memory.
type size struct {
	// wanted is Inspect's figure for the model as configured, and least that with the smallest KV cache it may get.
	wanted, least footprint
	kv            kvRange
	// weightless takes no memory on this machine, and no place under max_loaded.
	weightless bool
	// used is the last measurement, which outlasts an unload, and usedKV the limit on the KV cache at the time.
	used   sdk.Opt[footprint]
	usedKV int
	// held is what the model counts for while it is in memory.
	held footprint
	// gpuRoom is what all models together could have of its GPUs, or 0.
	gpuRoom int64
}

// usedWith is the last measurement, if it was made under that limit on the KV cache.
func (s *size) usedWith(maxKV int) sdk.Opt[footprint] {
	if s.usedKV != maxKV {
		return sdk.Opt[footprint]{}
	}
	return s.used
}

// claim is the memory that an engine says a model takes, with the room for its idle prefixes.
func claim(info sdk.Info, cache sdk.Cache) footprint {
	f := footprint{info.RAM.Or(0), info.VRAM.Or(0)}
	if f != (footprint{}) && !info.Abilities.Embedder && !info.Abilities.Reranker {
		f.ram += cache.RAM.Or(0)
	}
	return f
}

// estimate sizes a model whose files are all here. It asks again only if the headers tell of other files.
func (r *runner) estimate(ctx context.Context, spec sdk.ModelSpec, chosen host.Choice) {
	seen := [2]sdk.Opt[int64]{chosen.Info.RAM, chosen.Info.VRAM}
	if r.estimated == sdk.Some(seen) {
		return
	}
	inspect := func(spec sdk.ModelSpec, fallback sdk.Info) sdk.Info {
		if info, err := chosen.Process.Plugin.Inspect(ctx, spec); err == nil {
			return info
		}
		return fallback // What is wrong is for Open to say.
	}
	// The first look saw no draft model, and perhaps no weights.
	wanted := inspect(spec, chosen.Info)
	least := wanted
	if spec.KVTokens == 0 {
		spec.MaxKVTokens = cmp.Or(spec.Context, leastContext)
		least = inspect(spec, wanted)
	}
	if ctx.Err() == nil {
		r.estimated, r.inspected = sdk.Some(seen), wanted
	}
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.wanted, r.least, r.used = claim(wanted, spec.Cache), claim(least, spec.Cache), sdk.Opt[footprint]{}
	r.kv = kvRange{spec.MaxKVTokens, wanted.Context, wanted.Context * wanted.Parallel}
	if r.least == r.wanted || r.kv.wanted <= r.kv.least {
		r.kv, r.least = kvRange{}, r.wanted
	}
	r.weightless = wanted.RAM.Or(-1) == 0 && wanted.VRAM.Or(-1) == 0
}

// measure corrects a loaded model's size. Less than its engine claims is not believed, since a KV cache takes
// memory only as it fills.
func (r *runner) measure(ctx context.Context, instance *Instance) {
	info := instance.Info
	info.RAM, info.VRAM = info.RAM.Else(r.inspected.RAM), info.VRAM.Else(r.inspected.VRAM)
	claimed := claim(info, r.recipe.cache)
	stats, answered := instance.stats(ctx)
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !answered && r.phase != opening {
		return
	}
	ram := stats.RAM.Or(0)
	if info.Abilities.CacheLimiter && !r.recipe.cache.RAM.IsSet() {
		// Such a cache gives way to models, so it must not cost one its place.
		r.life.cache, ram = instance.Backend.(sdk.CacheLimiter), ram-stats.CacheRAM
	}
	r.held = footprint{max(claimed.ram, ram), max(claimed.vram, stats.VRAM.Or(0))}
	r.used, r.usedKV = sdk.Some(r.held), r.life.maxKV
	if total, known := stats.VRAMTotal.Get(); known {
		// What is neither free nor a model's belongs to the driver and to other programs.
		r.gpuRoom = min(total, stats.VRAMFree.Or(total)+sum(only(p.seats(), r.sharesGPU)).vram)
	}
}

func (i *Instance) stats(ctx context.Context) (sdk.Stats, bool) {
	if !i.Info.Abilities.Stats {
		return sdk.Stats{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	stats, err := i.Backend.(sdk.StatsReporter).Stats(ctx)
	return stats, err == nil
}
