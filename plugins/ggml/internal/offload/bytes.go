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
}

// Layer is one block, in bytes.
type Layer struct {
	// Weights leaves out Experts.
	Weights, Experts int64
	// KV is for one token at 16 bits, and State for one sequence of a recurrent block.
	KV, State int64
}

// Context is the settings that decide the size of the cache and of the buffers for computing.
type Context struct {
	Sequences, Batch int
	// KVBits is what a cached number takes, with its share of a scale.
	KVBits float64
	// Unfused attention keeps a score for each head, row and cell.
	Unfused bool
}

// Recurrent reports that some block keeps a state for each sequence.
func (m Model) Recurrent() bool {
	for _, l := range m.Layers {
		if l.State > 0 {
			return true
		}
	}
	return false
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
func (c Context) held(m Model, first, n, kvTokens, cpuExperts int) (bytes int64) {
	for i := first; i < first+n; i++ {
		if i == len(m.Layers) {
			return bytes + m.Output
		}
		l := m.Layers[i]
		bytes += l.Weights + int64(float64(l.KV)*c.KVBits/16*float64(kvTokens)) + l.State*int64(c.Sequences)
		if i >= cpuExperts {
			bytes += l.Experts
		}
	}
	return bytes
}

// scratch is the buffer that a device computes in. Layers take turns in it.
func (c Context) scratch(m Model, kvTokens int, output bool) int64 {
	// A row's activations, and its mask over the cache.
	numbers := 8*m.Width + 3*m.FeedForward + kvTokens
	if c.Unfused {
		numbers += m.Heads * kvTokens
	}
	if output {
		numbers += m.Vocab
	}
	var widened int64
	if c.KVBits < 16 {
		// Attention over a batch first widens a layer's cache to 16 bits.
		for _, l := range m.Layers {
			widened = max(widened, l.KV*int64(kvTokens))
		}
	}
	return 4*int64(c.Batch)*int64(numbers) + widened
}

// side is what the draft model and the add-ons take. A projector computes in about its own size again.
func (r Request) side(kvTokens int) int64 {
	bytes := 2 * r.AddOns
	if n := len(r.Draft.Layers); n > 0 {
		bytes += r.held(r.Draft, 0, n+1, kvTokens, 0) + r.scratch(r.Draft, kvTokens, true)
	}
	return bytes
}

// onDevice is what a device needs for n layers. p.Layers is known for the devices before it.
func (r Request) onDevice(p Plan, device, first, n int) (bytes int64) {
	if n > 0 {
		bytes = r.held(r.Model, first, n, p.KVTokens, p.CPUExperts) + r.scratch(r.Model, p.KVTokens, first+n > len(r.Model.Layers))
		if sum(p.Layers[:device]) == 0 && (first > 0 || p.CPUExperts > 0) {
			// For a large batch, libllama copies the weights that are in RAM to the first device, one by one.
			bytes += r.Model.Widest
		}
	}
	if device == p.Side {
		bytes += r.side(p.KVTokens)
	}
	if bytes > 0 {
		bytes += Margin
	}
	return bytes
}

// reckon fills in the memory that a plan takes.
func (r Request) reckon(p Plan) Plan {
	inRAM := len(r.Model.Layers) + 1 - p.Offloaded()
	p.RAM = r.Model.Input + r.Draft.Input + r.held(r.Model, 0, inRAM, p.KVTokens, 0)
	for _, l := range r.Model.Layers[min(inRAM, p.CPUExperts):p.CPUExperts] {
		p.RAM += l.Experts
	}
	if inRAM > 0 {
		// Only the pages that are written to count, and most rows get no logits.
		p.RAM += r.scratch(r.Model, p.KVTokens, false)
	}
	if len(p.Layers) == 0 {
		p.RAM += r.side(p.KVTokens)
	}
	for device, n := range p.Layers {
		p.VRAM = append(p.VRAM, r.onDevice(p, device, inRAM+sum(p.Layers[:device]), n))
	}
	return p
}
