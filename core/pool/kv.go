package pool

// usualGPU stands in for a GPU that no engine has seen yet.
const usualGPU = 24e9

// kvRange is the sizes, in tokens, that a KV cache may have. It is zero if the config or the engine has fixed the size.
type kvRange struct{ least, context, wanted int }

// withKV is Inspect's figure for a KV cache of that many tokens.
func (s *seat) withKV(tokens int) footprint {
	share := float64(tokens-s.kv.least) / float64(s.kv.wanted-s.kv.least)
	between := func(least, wanted int64) int64 { return least + int64(share*float64(wanted-least)) }
	return footprint{between(s.least.ram, s.wanted.ram), between(s.least.vram, s.wanted.vram)}
}

// allot returns the room to make for a model. Left to themselves, engines give each model over half of the machine,
// and no two would be loaded together. So a cache beyond one context evicts nothing, and leaves room for another
// model as large.
func (l limits) allot(s *seat, staying, present []*seat) room {
	whole := l.expect(s, present)
	if s.kv == (kvRange{}) {
		return room{whole, 0}
	}
	need := func(tokens int) footprint {
		f := s.withKV(tokens)
		if !l.vram.IsSet() && tokens <= s.kv.context {
			// On a GPU an engine takes half of the room that it finds, and would shorten the context.
			f.vram = s.withKV(2 * tokens).vram
		}
		used := s.usedWith(tokens).Or(footprint{})
		return footprint{max(min(f.ram, whole.ram), used.ram), max(min(f.vram, whole.vram), used.vram)}
	}
	if l.affords(s, whole, staying) {
		return room{whole, 0}
	}
	for tokens := s.kv.wanted / 2; tokens > s.kv.context; tokens /= 2 {
		if l.affords(s, need(tokens), staying) {
			return room{need(tokens), tokens}
		}
	}
	// A context is never shortened to spare another model, but only to meet the operator's budget.
	tokens, pinned := s.kv.context, sum(only(staying, (*seat).immovable))
	for ; tokens > s.kv.least; tokens = max(tokens/2, s.kv.least) {
		f := s.withKV(tokens)
		if ram, vram := f.ram+pinned.ram, f.vram+pinned.vram; ram <= l.ram.Or(ram) && vram <= l.vram.Or(vram) {
			break
		}
	}
	return room{need(tokens), tokens}
}

// affords reports that f fits beside the others, and twice over if another model may come.
func (l limits) affords(s *seat, f footprint, others []*seat) bool {
	vram, rivals := l.vramBudget(s, others)
	unseen := f.vram + sum(rivals).vram
	if !l.sole && l.maxLoaded != 1 {
		f, unseen = footprint{2 * f.ram, 2 * f.vram}, usualGPU
	}
	return (f.ram == 0 || f.ram+sum(others).ram <= l.ramBudget()) && (f.vram == 0 || f.vram+sum(rivals).vram <= vram.Or(unseen))
}
