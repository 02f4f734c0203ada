package offload

// draftDepth is the number of earlier states to keep for a head or a draft model, whose drafts are short.
const draftDepth = 3

// Rollback says how a recurrent model rolls back rejected draft tokens. The zero value keeps a copy of each running
// sequence's state in RAM.
type Rollback struct {
	// Depth is how many earlier states libllama keeps of every sequence.
	Depth int
	// OnDevice keeps a copy of every sequence's state on the devices that hold its layers.
	OnDevice bool
	// Off means that there is no memory for rollbacks, so the model runs without drafts.
	Off bool
}

// states returns how many copies of a recurrent block's state its device holds for each sequence.
func (r Rollback) states() int {
	if r.OnDevice {
		return 2 + r.Depth
	}
	return 1 + r.Depth
}

// ForDraft returns the rollback for the target's draft model. Each of its draft tokens is a separate step, which
// libllama cannot undo.
func (r Rollback) ForDraft(m Model) Rollback {
	return Rollback{OnDevice: r.OnDevice && m.copiesOnDevice()}
}

// copiesOnDevice reports whether a state can be copied on the device. A sliding window cannot, since libllama aborts
// unless its cells are contiguous.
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
		bytes += int64(min(one*float64(c.Parallel), maxBytes))
	}
	return bytes
}

// With returns the request with that rollback.
func (r Request) With(rollback Rollback) Request {
	r.Model.Rollback, r.Draft.Rollback = rollback, rollback.ForDraft(r.Draft)
	return r
}

// rollbacks lists the choices that are faster than a copy in RAM, the fastest first.
func (r Request) rollbacks(onGPU bool) (all []Rollback) {
	drafting := r.Head || len(r.Draft.Layers) > 0
	onDevice := onGPU && (drafting || r.NGram) && r.Model.copiesOnDevice()
	if drafting && r.Model.KeepsStates {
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

// RollbackOnCPU returns the fastest rollback that takes at most half of the memory left after the KV caches.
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

// Fit places the model on devices with the given free memory. A faster rollback gets only the memory left over, so that
// drafts cost neither layers nor context.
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
