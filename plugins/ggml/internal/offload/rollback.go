package offload

// draftDepth suits a head or a draft model, whose runs of guesses are short.
const draftDepth = 3

// Rollback is the memory with which a recurrent model takes guesses back. The zero value is a copy
// of each running sequence's state, in RAM.
type Rollback struct {
	// Depth is how many earlier states libllama keeps of every sequence.
	Depth int
	// OnDevice has room for a copy of every sequence's state, beside its layers.
	OnDevice bool
	// Off has no memory, and so no drafts.
	Off bool
}

// states is how many of a recurrent block's states lie beside it for each sequence.
func (r Rollback) states() int {
	if r.OnDevice {
		return 2 + r.Depth
	}
	return 1 + r.Depth
}

// ForDraft is for the draft model of a target with this rollback. Its guesses take a step each, which libllama cannot undo.
func (r Rollback) ForDraft(m Model) Rollback {
	return Rollback{OnDevice: r.OnDevice && m.copiesOnDevice()}
}

// copiesOnDevice leaves windows out, since libllama aborts unless their cells lie side by side.
func (m Model) copiesOnDevice() bool { return m.Recurrent() && !m.Windowed() }

// copyBytes is the RAM for the copies of the running sequences. They include the windows.
func (c Context) copyBytes(m Model) (bytes int64) {
	if !m.Recurrent() || m.Rollback.OnDevice || m.Rollback.Off {
		return 0
	}
	for _, l := range m.Layers {
		one := float64(l.State)
		for _, cache := range l.Caches {
			one += c.cellBytes(cache) * float64(min(cache.Window, c.Length))
		}
		bytes += int64(min(one*float64(c.Parallel), mostBytes))
	}
	return bytes
}

// With returns the request with that rollback.
func (r Request) With(rollback Rollback) Request {
	r.Model.Rollback, r.Draft.Rollback = rollback, rollback.ForDraft(r.Draft)
	return r
}

// rollbacks lists those that are better than a copy in RAM, the quickest first.
func (r Request) rollbacks(onGPU bool) (all []Rollback) {
	guessing := r.Head || len(r.Draft.Layers) > 0
	onDevice := onGPU && (guessing || r.NGram) && r.Model.copiesOnDevice()
	if guessing && r.Model.KeepsStates {
		if onDevice {
			all = append(all, Rollback{Depth: draftDepth, OnDevice: true})
		}
		all = append(all, Rollback{Depth: draftDepth}, Rollback{Depth: 1})
	}
	if onDevice {
		all = append(all, Rollback{OnDevice: true})
	}
	return all
}

// RollbackOnCPU returns the quickest that takes at most half of what the caches leave of that much memory.
func (r Request) RollbackOnCPU(free int64) Rollback {
	spare := free - r.Caches(r.KVTokens)
	least := r.With(Rollback{Off: true}).OnCPU().RAM
	for _, rollback := range append(r.rollbacks(false), Rollback{}) {
		if r.With(rollback).OnCPU().RAM-least <= max(spare/2, 0) {
			return rollback
		}
	}
	return Rollback{Off: true}
}

// Fit places the model on devices with that much memory free. A quicker rollback gets only what is then left,
// so that drafts cost neither layers nor context.
func (r Request) Fit(free []int64) (Plan, error) {
	p, err := r.fit(free)
	if err != nil {
		return p, err
	}
	for _, rollback := range r.rollbacks(true) {
		if quicker, fits := r.With(rollback).place(free, p.KVTokens, p.offloading, p.CPUExperts); fits {
			return quicker, nil
		}
	}
	return p, nil
}
