package offload

// Margin is left on each device for what the driver and ggml take outside their buffers: kernels, cuBLAS's
// workspace and a pool of temporaries.
const Margin = 512 << 20

// Model is the sizes of a checkpoint.
type Model struct {
	Layers []Layer
	// Input is the bytes of the embeddings, which stay in RAM, and Output of all else outside the blocks.
	// Tied embeddings count in both.
	Input, Output int64
	// Widest is the largest tensor of a block, in bytes.
	Widest int64
	// Width and FeedForward count the numbers that a token has between blocks, and inside one.
	Width, FeedForward, Heads, Vocab int
	// Experts counts those of a block, and ActiveExperts those that a token uses.
	Experts, ActiveExperts int
	// WidestV is the most values in a cell of any block.
	WidestV int
	// Streams says that each sequence needs a cache of its own, as long as the context.
	Streams bool
	// Unfused says that libllama has no flash attention for it.
	Unfused bool
	Sparse  Sparse
	// KeepsStates says that libllama can give it a [Rollback] with a depth.
	KeepsStates bool
	// Rollback is the plan's choice. It matters only to a recurrent model.
	Rollback Rollback
}

// Sparse is what attention that chooses its tokens needs for computing, in bytes.
type Sparse struct {
	// Scores is for each row and cell. Several streams take half as much.
	Scores int
	// Pool is how many keys are scored as one, or 0. Pooling is then for each cell and sequence.
	Pool, Pooling int
}

// Layer is one block, in bytes.
type Layer struct {
	// Weights leaves out Experts.
	Weights, Experts int64
	// Caches begins with that of the attention itself.
	Caches []Cache
	// State is for one sequence of a recurrent block.
	State int64
}

// Context is the settings that decide the size of the cache and of the buffers for computing.
type Context struct {
	// Parallel is the sequences that run together, and Length the most tokens in one.
	Parallel, Length int
	// Batch is the micro-batch.
	Batch int
	// KBits and VBits are what a cached number takes, with its share of a scale.
	KBits, VBits float64
	// Unfused attention keeps a score for each head, row and cell.
	Unfused bool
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

// held is the weights and the cache of n layers. The one after the last block is the output.
func (c Context) held(m Model, s Shape, first, n, cpuExperts int) (bytes int64) {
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

// scratch is the buffer that a device computes in. Layers take turns in it.
func (c Context) scratch(m Model, s Shape, output bool) int64 {
	cells, state := 0, int64(0)
	for _, l := range m.Layers {
		state = max(state, l.State)
		for _, cache := range l.Caches {
			cells = max(cells, c.cells(Cache{Window: cache.Window}, s))
		}
	}
	// A row has a 16-bit mask over the cache. Without flash attention it has a 32-bit one, and each head's scores.
	attention := cells / 2
	if c.Unfused || m.Unfused {
		attention = (1 + m.Heads) * cells
	}
	numbers := 8*m.Width + 3*m.FeedForward + attention
	perCell := float64(c.Batch) * float64(m.Sparse.Scores) / float64(min(s.Streams, 2))
	if m.Sparse.Pool > 0 {
		// Pooling the keys and scoring the pools take turns.
		perCell += float64(s.Sequences) * float64(max(m.Sparse.Pooling, 7*c.Batch/m.Sparse.Pool))
	}
	bytes := 4*int64(c.Batch)*int64(numbers) + int64(min(perCell*float64(cells), mostBytes))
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

// Rows is the most rows of logits in a step: enough for drafts, but not a whole batch of a large vocabulary.
func (c Context) Rows(m Model) int {
	const mostRowBytes = 64 << 20
	return max(min(c.Batch, max(mostRowBytes/(4*max(m.Vocab, 1)), 2*c.Parallel)), c.Parallel)
}

// side is what the draft model and the add-ons take. A projector computes in about its own size again.
func (r Request) side(p Plan) int64 {
	bytes := 2 * r.AddOns
	if n := len(r.Draft.Layers); n > 0 {
		if bytes += r.held(r.Draft, p.draft, 0, n+1, 0); r.Head {
			return bytes + r.headScratch(p)
		}
		bytes += r.scratch(r.Draft, p.draft, true)
	}
	return bytes
}

// onDevice is what a device needs for n layers. p.Layers is known for the devices before it.
func (r Request) onDevice(p Plan, device, first, n int) (bytes int64) {
	if device < len(r.Overridden) {
		bytes = r.Overridden[device]
	}
	if n > 0 || bytes > 0 {
		bytes += r.held(r.Model, p.shape, first, n, p.CPUExperts) + r.scratch(r.Model, p.shape, n > 0 && first+n > len(r.Model.Layers))
	}
	if n > 0 && first+n > len(r.Model.Layers) && len(r.Draft.Layers) == 0 {
		bytes += r.headScratch(p)
	}
	if n > 0 && (p.offloading <= len(r.Model.Layers) || p.CPUExperts > 0 || r.OverriddenInRAM > 0) {
		// libllama shares the cache of experts out like the layers.
		bytes += r.ExpertCache * int64(n) / int64(p.offloading)
		if sum(p.Layers[:device]) == 0 {
			// For a large batch, it copies the weights that are in RAM to the first device, one by one.
			bytes += r.Model.Widest
		}
	}
	if device == p.Side {
		bytes += r.side(p)
	}
	if bytes > 0 {
		bytes += Margin
	}
	return bytes
}

// sized begins a plan for that many layers on GPUs.
func (r Request) sized(kvTokens, layers int) Plan {
	return Plan{KVTokens: kvTokens, Rollback: r.Model.Rollback, shape: r.Shape(r.Model, kvTokens), draft: r.draftShape(kvTokens), offloading: layers}
}

// reckon fills in the memory that a plan takes.
func (r Request) reckon(p Plan) Plan {
	inRAM := len(r.Model.Layers) + 1 - p.Offloaded()
	p.RAM = r.Model.Input + r.Draft.Input + r.OverriddenInRAM + r.held(r.Model, p.shape, 0, inRAM, 0)
	p.RAM += r.copyBytes(r.Model) + r.copyBytes(r.Draft) + r.headRAM()
	if inRAM >= len(r.Model.Layers) && len(r.Draft.Layers) == 0 {
		p.RAM += r.headScratch(p)
	}
	for _, l := range r.Model.Layers[min(inRAM, p.CPUExperts):p.CPUExperts] {
		p.RAM += l.Experts
	}
	if inRAM > 0 {
		// Only the pages that are written to count, and most rows get no logits.
		p.RAM += r.scratch(r.Model, p.shape, false)
	}
	if len(p.Layers) == 0 {
		p.RAM += r.side(p)
	}
	for device, n := range p.Layers {
		p.VRAM = append(p.VRAM, r.onDevice(p, device, inRAM+sum(p.Layers[:device]), n))
	}
	return p
}
