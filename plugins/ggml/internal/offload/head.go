package offload

// HeadBuffers describes a draft head's memory apart from its weights and its cache, which are in the request's Model or Draft.
type HeadBuffers struct {
	// Model has the head's blocks.
	Model
	// Contexts is the number of contexts, each with its own compute buffer.
	Contexts int
	// Batch is the head's own batch size, in which every row gets logits. It is 0 if the head uses the model's.
	Batch int
	// Reads is the number of hidden-state elements that the head reads for each token. Step is how many tokens libllama
	// keeps them for.
	Reads, Step int
}

// draftShape returns the shape of the draft model's cache. A head has the model's sequences, in a unified cache.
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

// headComputeBuffer returns the size of the head's compute buffers, which are on the device of its last block.
func (r Request) headComputeBuffer(p Plan) int64 {
	h, c := r.Buffers, r.Context
	rows := p.draft.Sequences
	if h.Batch > 0 {
		// EAGLE-3 spreads the logits of its short vocabulary into a second row.
		c.Batch, rows = h.Batch, 2*h.Batch
	}
	return int64(h.Contexts) * (c.computeBuffer(h.Model, p.draft, false) + 4*int64(rows)*int64(h.Vocab) + 4*int64(c.Batch)*int64(h.Reads))
}

// headRAM returns the RAM for the hidden states, both in libllama's buffer and in the head's queue, and for the drafts' logits.
func (r Request) headRAM() int64 {
	h := r.Buffers
	return 4*int64(h.Reads)*int64(h.Step+r.Batch) + 4*int64(h.Contexts)*int64(max(h.Batch, r.Parallel))*int64(h.Vocab)
}
