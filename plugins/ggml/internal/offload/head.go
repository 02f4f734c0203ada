package offload

// HeadBuffers is what a head takes beside its weights and its cache. Those are in a request's Model, or else its Draft.
type HeadBuffers struct {
	// Model has the head's blocks.
	Model
	// Contexts each have a buffer for computing.
	Contexts int
	// Batch is 0 for the model's. A head with its own gives every row logits.
	Batch int
	// Reads counts the numbers that it reads of each token, and Step the tokens that libllama keeps them for.
	Reads, Step int
}

// draftShape gives a head the model's sequences, in one pool.
func (r Request) draftShape(kvTokens int) Shape {
	if !r.Head {
		return r.Shape(r.Draft, kvTokens)
	}
	s := r.Shape(r.Model, kvTokens)
	return Shape{Sequences: s.Sequences, Streams: 1, Cells: s.Cells * s.Streams}
}

// Caches is the bytes of the model's KV cache, and of its draft model's or head's.
func (r Request) Caches(kvTokens int) int64 {
	return r.CacheBytes(r.Model, kvTokens) + r.cacheBytes(r.Draft, r.draftShape(kvTokens))
}

// headScratch lies beside the head's last block.
func (r Request) headScratch(p Plan) int64 {
	h, c := r.Buffers, r.Context
	rows := p.draft.Sequences
	if h.Batch > 0 {
		// EAGLE-3 spreads the logits of its short vocabulary into a second row.
		c.Batch, rows = h.Batch, 2*h.Batch
	}
	return int64(h.Contexts) * (c.scratch(h.Model, p.draft, false) + 4*int64(rows)*int64(h.Vocab) + 4*int64(c.Batch)*int64(h.Reads))
}

// headRAM is the hidden states, in libllama's buffer and held back, and the logits of the guesses.
func (r Request) headRAM() int64 {
	h := r.Buffers
	return 4*int64(h.Reads)*int64(h.Step+r.Batch) + 4*int64(h.Contexts)*int64(max(h.Batch, r.Parallel))*int64(h.Vocab)
}
