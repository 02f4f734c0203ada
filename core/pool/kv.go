package pool

// assumedVRAM is the size assumed for a GPU that no engine has measured yet.
const assumedVRAM = 24e9

// kvRange is the sizes, in tokens, that a KV cache may have. It is zero if the config or the engine has fixed the size.
type kvRange struct{ least, context, wanted int }

// withKV interpolates Inspect's estimates to a KV cache of that many tokens.
func (s *modelState) withKV(tokens int) footprint {
	share := float64(tokens-s.kv.least) / float64(s.kv.wanted-s.kv.least)
	between := func(least, wanted int64) int64 { return least + int64(share*float64(wanted-least)) }
	return footprint{between(s.least.ram, s.wanted.ram), between(s.least.vram, s.wanted.vram)}
}

// reserve returns the memory to reserve for a model, and the limit on its KV cache. Without a limit an engine gives
// each model over half of the machine, so no two would fit together. A KV cache therefore grows beyond one context only
// if that evicts nothing and leaves room for another model of the same size.
func (l limits) reserve(s *modelState, staying, present []*modelState) reservation {
	whole := l.expect(s, present)
	if s.kv == (kvRange{}) {
		return reservation{whole, 0}
	}
	need := func(tokens int) footprint {
		f := s.withKV(tokens)
		if !l.vram.IsSet() && tokens <= s.kv.context {
			// On a GPU an engine gives the KV cache half of the free VRAM, so with less it would shorten the context.
			f.vram = s.withKV(2 * tokens).vram
		}
		used := s.usedWith(tokens).Or(footprint{})
		return footprint{max(min(f.ram, whole.ram), used.ram), max(min(f.vram, whole.vram), used.vram)}
	}
	if l.fitsWithHeadroom(s, whole, staying) {
		return reservation{whole, 0}
	}
	for tokens := s.kv.wanted / 2; tokens > s.kv.context; tokens /= 2 {
		if l.fitsWithHeadroom(s, need(tokens), staying) {
			return reservation{need(tokens), tokens}
		}
	}
	// A context is shortened only to meet the operator's budget, and never to avoid an eviction.
	tokens, pinned := s.kv.context, sum(filter(staying, (*modelState).staysPinned))
	for ; tokens > s.kv.least; tokens = max(tokens/2, s.kv.least) {
		f := s.withKV(tokens)
		if ram, vram := f.ram+pinned.ram, f.vram+pinned.vram; ram <= l.ram.Or(ram) && vram <= l.vram.Or(vram) {
			break
		}
	}
	return reservation{need(tokens), tokens}
}

// fitsWithHeadroom reports whether f fits beside the others. If another model could be loaded later, f must fit twice.
func (l limits) fitsWithHeadroom(s *modelState, f footprint, others []*modelState) bool {
	vram, onSameGPU := l.vramBudget(s, others)
	unseen := f.vram + sum(onSameGPU).vram
	if !l.singleModel && l.maxLoaded != 1 {
		f, unseen = footprint{2 * f.ram, 2 * f.vram}, assumedVRAM
	}
	return (f.ram == 0 || f.ram+sum(others).ram <= l.ramBudget()) && (f.vram == 0 || f.vram+sum(onSameGPU).vram <= vram.Or(unseen))
}
