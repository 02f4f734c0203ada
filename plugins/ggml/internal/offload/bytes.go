package offload

// Margin is left on each device for what the driver and ggml take outside their buffers: kernels, cuBLAS's
// workspace and a pool of temporaries.
const Margin = 512 << 20

// Model holds the sizes of a checkpoint that determine its memory.
type Model struct {
	Layers []Layer
	// Input is the bytes of the embeddings, which stay in RAM, and Output of all else outside the blocks.
	// Tied embeddings count in both.
	Input, Output int64
	// LargestTensor is the size of the largest tensor in any block, in bytes.
	LargestTensor int64
	// Width is the hidden size, and FeedForward is the size of a token's activations inside a block.
	Width, FeedForward, Heads, Vocab int
	// Experts is the number of experts in a block, and ActiveExperts is how many a token uses.
	Experts, ActiveExperts int
	// WidestV is the largest number of value elements in a cell of any block.
	WidestV int
	// Streams says that each sequence needs a cache of its own, as long as the context.
	Streams bool
	// NoFlashAttention says that libllama cannot use flash attention for this model.
	NoFlashAttention bool
	Sparse           Sparse
	// KeepsStates says that libllama can keep the model's earlier recurrent states, so [Rollback.Depth] may be above 0.
	KeepsStates bool
	// Rollback is the plan's choice. It matters only to a recurrent model.
	Rollback Rollback
}

// Sparse holds the compute memory of sparse attention, in bytes.
type Sparse struct {
	// Scores is the bytes for each row and cell. With several streams it takes half as much.
	Scores int
	// Pool is how many keys are pooled into one score, or 0. Pooling is then the bytes for each cell and sequence.
	Pool, Pooling int
}

// Layer is one block, in bytes.
type Layer struct {
	// Weights leaves out Experts.
	Weights, Experts int64
	// Caches lists the block's KV caches. The first is attention's own, and an indexer's may follow.
	Caches []Cache
	// State is the size of one sequence's state in a recurrent block.
	State int64
}

// Context holds the settings that determine the size of the KV cache and the compute buffers.
type Context struct {
	// Parallel is the sequences that run together, and Length the most tokens in one.
	Parallel, Length int
	// Batch is the micro-batch.
	Batch int
	// KBits and VBits are the bits per element of keys and values, including their share of a block's scale.
	KBits, VBits float64
	// NoFlashAttention makes attention keep a score for each head, row and cell.
	NoFlashAttention bool
}

// expertBlocks counts the blocks up to the last that has experts.
func (m Model) expertBlocks() (n int) {
	for i, l := range m.Layers {
		if l.Experts > 0 {
			n = i + 1
		}
	}
	return n
}

// residentBytes returns the weights and the cache of n layers, from first on. The layer after the last block is the output.
func (c Context) residentBytes(m Model, s Shape, first, n, cpuExperts int) (bytes int64) {
	for i := first; i < first+n; i++ {
		if i == len(m.Layers) {
			return bytes + m.Output
		}
		l := m.Layers[i]
		bytes += l.Weights + c.layerBytes(m, l, s)
		if i >= cpuExperts {
			bytes += l.Experts
		}
	}
	return bytes
}

// computeBuffer returns the size of a device's compute buffer, which all its layers share.
func (c Context) computeBuffer(m Model, s Shape, output bool) int64 {
	cells, state := 0, int64(0)
	for _, l := range m.Layers {
		state = max(state, l.State)
		for _, cache := range l.Caches {
			cells = max(cells, c.cells(Cache{Window: cache.Window}, s))
		}
	}
	// A row has a 16-bit mask over the cache. Without flash attention it has a 32-bit one, and each head's scores.
	attention := cells / 2
	if c.NoFlashAttention || m.NoFlashAttention {
		attention = (1 + m.Heads) * cells
	}
	numbers := 8*m.Width + 3*m.FeedForward + attention
	perCell := float64(c.Batch) * float64(m.Sparse.Scores) / float64(min(s.Streams, 2))
	if m.Sparse.Pool > 0 {
		// Pooling the keys and scoring the pools reuse the same memory.
		perCell += float64(s.Sequences) * float64(max(m.Sparse.Pooling, 7*c.Batch/m.Sparse.Pool))
	}
	bytes := 4*int64(c.Batch)*int64(numbers) + int64(min(perCell*float64(cells), maxBytes))
	bytes += state * int64(m.Rollback.Depth*s.Sequences)
	if output {
		// The logits come last, when the feed-forward block's part is free again.
		logits := int64(min(c.Batch, max(c.Rows(m), s.Sequences))) * int64(m.Vocab)
		bytes += 4 * max(logits-int64(c.Batch)*int64(2*m.FeedForward), 0)
	}
	var widened int64
	if min(c.KBits, c.VBits) < 16 {
		// Attention over a batch first widens a layer's cache to 16 bits.
		c.KBits, c.VBits = 16, 16
		for _, l := range m.Layers {
			widened = max(widened, c.layerBytes(m, Layer{Caches: l.Caches}, s))
		}
	}
	return bytes + widened
}

// Rows returns the most rows of logits in a step. That is enough for drafts, but less than a whole batch if the
// vocabulary is large.
func (c Context) Rows(m Model) int {
	const maxRowBytes = 64 << 20
	return max(min(c.Batch, max(maxRowBytes/(4*max(m.Vocab, 1)), 2*c.Parallel)), c.Parallel)
}

// auxBytes returns the memory of the draft model and the add-ons. A projector needs about its own size again for computing.
func (r Request) auxBytes(p Plan) int64 {
	bytes := 2 * r.AddOns
	if n := len(r.Draft.Layers); n > 0 {
		if bytes += r.residentBytes(r.Draft, p.draft, 0, n+1, 0); r.Head {
			return bytes + r.headComputeBuffer(p)
		}
		bytes += r.computeBuffer(r.Draft, p.draft, true)
	}
	return bytes
}

// onDevice returns the VRAM that a device needs for n layers. p.Layers must be set for the devices before it.
func (r Request) onDevice(p Plan, device, first, n int) (bytes int64) {
	if device < len(r.Overridden) {
		bytes = r.Overridden[device]
	}
	if n > 0 || bytes > 0 {
		bytes += r.residentBytes(r.Model, p.shape, first, n, p.CPUExperts) + r.computeBuffer(r.Model, p.shape, n > 0 && first+n > len(r.Model.Layers))
	}
	if n > 0 && first+n > len(r.Model.Layers) && len(r.Draft.Layers) == 0 {
		bytes += r.headComputeBuffer(p)
	}
	if n > 0 && (p.offloading <= len(r.Model.Layers) || p.CPUExperts > 0 || r.OverriddenInRAM > 0) {
		// libllama divides the expert cache among the devices in proportion to their layers.
		bytes += r.ExpertCache * int64(n) / int64(p.offloading)
		if sum(p.Layers[:device]) == 0 {
			// For a large batch, it copies the weights that are in RAM to the first device, one by one.
			bytes += r.Model.LargestTensor
		}
	}
	if device == p.AuxDevice {
		bytes += r.auxBytes(p)
	}
	if bytes > 0 {
		bytes += Margin
	}
	return bytes
}

// sized starts a plan with the given KV cache and number of offloaded layers.
func (r Request) sized(kvTokens, layers int) Plan {
	return Plan{KVTokens: kvTokens, Rollback: r.Model.Rollback, shape: r.Shape(r.Model, kvTokens), draft: r.draftShape(kvTokens), offloading: layers}
}

// estimate fills in the RAM and VRAM that a plan takes.
func (r Request) estimate(p Plan) Plan {
	inRAM := len(r.Model.Layers) + 1 - p.Offloaded()
	p.RAM = r.Model.Input + r.Draft.Input + r.OverriddenInRAM + r.residentBytes(r.Model, p.shape, 0, inRAM, 0)
	p.RAM += r.copyBytes(r.Model) + r.copyBytes(r.Draft) + r.headRAM()
	if inRAM >= len(r.Model.Layers) && len(r.Draft.Layers) == 0 {
		p.RAM += r.headComputeBuffer(p)
	}
	for _, l := range r.Model.Layers[min(inRAM, p.CPUExperts):p.CPUExperts] {
		p.RAM += l.Experts
	}
	if inRAM > 0 {
		// Only the pages that are written to count, and most rows get no logits.
		p.RAM += r.computeBuffer(r.Model, p.shape, false)
	}
	if len(p.Layers) == 0 {
		p.RAM += r.auxBytes(p)
	}
	for device, n := range p.Layers {
		p.VRAM = append(p.VRAM, r.onDevice(p, device, inRAM+sum(p.Layers[:device]), n))
	}
	return p
}
