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
	// minContext is the smallest context that an engine chooses when the config sets none.
	minContext = 512
)

// footprint is memory in bytes. What is unknown counts as nothing.
type footprint struct{ ram, vram int64 }

func sum(states []*modelState) (total footprint) {
	for _, s := range states {
		total.ram, total.vram = total.ram+s.held.ram, total.vram+s.held.vram
	}
	return total
}

// size is what is known of a model's memory.
type size struct {
	// wanted is Inspect's estimate for the model as configured, and least is its estimate with the smallest KV cache.
	wanted, least footprint
	kv            kvRange
	// remote is set for a model that takes no memory on this machine. It does not count towards max_loaded.
	remote bool
	// used is the last measurement, which is kept after an unload. usedKV was the limit on the KV cache at that time.
	used   sdk.Opt[footprint]
	usedKV int
	// held is the memory that counts against the budgets while the model is allocated.
	held footprint
	// vramCapacity is the VRAM of the model's GPUs that is available to all models together, or 0 if unknown.
	vramCapacity int64
}

// usedWith is the last measurement, if it was made under that limit on the KV cache.
func (s *size) usedWith(maxKV int) sdk.Opt[footprint] {
	if s.usedKV != maxKV {
		return sdk.Opt[footprint]{}
	}
	return s.used
}

// reportedFootprint is the memory that an engine reports for a model, plus the RAM configured for its prompt cache.
func reportedFootprint(info sdk.Info, cache sdk.Cache) footprint {
	f := footprint{info.RAM.Or(0), info.VRAM.Or(0)}
	if f != (footprint{}) && !info.Abilities.Embedder && !info.Abilities.Reranker {
		f.ram += cache.RAM.Or(0)
	}
	return f
}

// estimate finds the memory that a fully downloaded model needs. It reuses the last estimate if the headers report the
// same sizes as before.
func (r *runner) estimate(ctx context.Context, spec sdk.ModelSpec, chosen host.Choice) {
	seen := [2]sdk.Opt[int64]{chosen.Info.RAM, chosen.Info.VRAM}
	if r.estimated == sdk.Some(seen) {
		return
	}
	inspect := func(spec sdk.ModelSpec, fallback sdk.Info) sdk.Info {
		if info, err := chosen.Process.Plugin.Inspect(ctx, spec); err == nil {
			return info
		}
		return fallback // Open will report the error.
	}
	// The first Inspect ran without the draft model, and perhaps before the weights were downloaded.
	wanted := inspect(spec, chosen.Info)
	least := wanted
	if spec.KVTokens == 0 {
		spec.MaxKVTokens = cmp.Or(spec.Context, minContext)
		least = inspect(spec, wanted)
	}
	if ctx.Err() == nil {
		r.estimated, r.inspected = sdk.Some(seen), wanted
	}
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.wanted, r.least, r.used = reportedFootprint(wanted, spec.Cache), reportedFootprint(least, spec.Cache), sdk.Opt[footprint]{}
	r.kv = kvRange{spec.MaxKVTokens, wanted.Context, wanted.Context * wanted.Parallel}
	if r.least == r.wanted || r.kv.wanted <= r.kv.least {
		r.kv, r.least = kvRange{}, r.wanted
	}
	r.remote = wanted.RAM.Or(-1) == 0 && wanted.VRAM.Or(-1) == 0
}

// measure updates a loaded model's size from its engine's statistics. The size never falls below what the engine
// reported at load, because a KV cache takes memory only as it fills.
func (r *runner) measure(ctx context.Context, instance *Instance) {
	info := instance.Info
	info.RAM, info.VRAM = info.RAM.Else(r.inspected.RAM), info.VRAM.Else(r.inspected.VRAM)
	reported := reportedFootprint(info, r.settings.cache)
	stats, answered := instance.stats(ctx)
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !answered && r.phase != opening {
		return
	}
	ram := stats.RAM.Or(0)
	if info.Abilities.CacheLimiter && !r.settings.cache.RAM.IsSet() {
		// This cache shrinks to make room for models, so its size must not cause an eviction.
		r.run.cache, ram = instance.Backend.(sdk.CacheLimiter), ram-stats.CacheRAM
	}
	r.held = footprint{max(reported.ram, ram), max(reported.vram, stats.VRAM.Or(0))}
	r.used, r.usedKV = sdk.Some(r.held), r.run.maxKV
	if total, known := stats.VRAMTotal.Get(); known {
		// What is neither free nor a model's belongs to the driver and to other programs.
		r.vramCapacity = min(total, stats.VRAMFree.Or(total)+sum(filter(p.states(), r.sharesGPU)).vram)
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
