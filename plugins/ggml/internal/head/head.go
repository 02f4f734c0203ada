package head

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

const (
	// maxPending is how many tokens are queued before they are fed. At this batch size, a token costs little more than
	// in prefill.
	maxPending = 32
	// maxDepth is the longest draft from a network that reads its own hidden states. Few are trained for more than three tokens.
	maxDepth = 8
)

// Config connects a head to its target model.
type Config struct {
	checkpoint.Head
	// Target is the model's context, and Layers the number of its blocks.
	Target llama.Context
	Layers int
	// End returns the position of a sequence's next token in the target.
	End func(sched.Seq) llama.Pos
	// Contexts has a context for each network of the chain, with as many sequences as the target. The caller still owns them.
	Contexts []llama.Context
	// Hooks has each context's hook, which may be nil.
	Hooks []*graphhook.Hook
	// Windowed says that the contexts keep only a sliding window of each sequence.
	Windowed bool
	// Unshared says that a fork needs its own copy of the sliding window and the recurrent state.
	Unshared bool
	// Intact fails if the weights can no longer be read.
	Intact func() error
	// Failed is called for an error that only lowers the acceptance rate.
	Failed func(error)
}

// Head mirrors a model's sequences, so it must be told of every change to them. It is not safe for concurrent use.
type Head struct {
	Config
	networks  []*network
	sequences []sequence
	// stateWidth is the width of one of the target's hidden states.
	stateWidth int
}

var _ draft.Head = (*Head)(nil)

// sequence is the head's data for one sequence, apart from its KV caches.
type sequence struct {
	// fed counts the text tokens that the networks have read, and pending has the tokens after them.
	fed     int
	pending []token
	// lastState is the hidden state of the last token that was fed, in the form that the networks take. It is nil after
	// a truncation into the fed tokens.
	lastState []float32
	images    []image
	// draftStates has the input state of each token in the current draft, and of the next one. It is nil between drafts.
	draftStates [][]float32
	// block is the batch index at which a DFlash draft's logits begin.
	block int32
}

// token is a queued token, with the target's hidden state after it.
type token struct {
	id    int32
	state []float32
}

// image is a range of the target's cells that the head skips.
type image struct{ Start, Cells int32 }

// text returns the number of text tokens in the sequence's first cells.
func (s *sequence) text(cells int) int {
	n := cells
	for _, image := range s.images {
		if int(image.Start) < cells {
			n -= int(image.Cells)
		}
	}
	return n
}

// ExposeStates makes a target context keep the hidden states that a head reads. Call it before the first batch.
func ExposeStates(target llama.Context, head checkpoint.Head, layers int) {
	if head.Kind.IsMTP() {
		// An assistant needs only the states of tokens with logits, which lets Gemma 4 skip its last layers for the
		// rest of a prompt.
		abi.Hidden.KeepLast(target, true, head.Kind == checkpoint.Assistant)
	}
	for _, layer := range head.TargetLayers {
		if layer == layers && head.Kind == checkpoint.EAGLE3 {
			abi.Hidden.KeepLast(target, true, false)
		} else {
			abi.Hidden.KeepLayer(target, uint32(layer), true)
		}
	}
}

// New returns a head for a target whose sequences are empty. [ExposeStates] must have been called on the target.
func New(c Config) (*Head, error) {
	model := llama.GetModel(c.Target)
	h := &Head{Config: c, sequences: make([]sequence, llama.NSeqMax(c.Target)), stateWidth: int(llama.ModelNEmbd(model))}
	if c.Kind.IsMTP() {
		h.stateWidth = int(llama.ModelNEmbdOut(model))
	}
	for i, context := range c.Contexts {
		n, err := newNetwork(&h.Config, context, i)
		if err != nil {
			h.Close()
			return nil, err
		}
		h.networks = append(h.networks, n)
	}
	return h, nil
}

// Close frees the head's batches. Call it before freeing the contexts.
func (h *Head) Close() {
	for _, n := range h.networks {
		_ = llama.BatchExtFree(n.batch)
	}
}

// Source implements [draft.Head].
func (h *Head) Source() sdk.DraftSource {
	if h.Kind.IsMTP() {
		return sdk.DraftMTP
	}
	return sdk.DraftModel
}

// Depth implements [draft.Head].
func (h *Head) Depth() int {
	switch {
	case h.Kind == checkpoint.DFlash:
		return h.Block - 1
	case h.Chain > 1:
		return h.Chain
	}
	return maxDepth
}

// BeforeStep feeds the queued tokens to the head, if there are enough. Between steps, none of them is a draft token.
func (h *Head) BeforeStep() {
	var waiting []sched.Seq
	total := 0
	for seq := range h.sequences {
		if n := len(h.sequences[seq].pending); n > 0 {
			waiting, total = append(waiting, sched.Seq(seq)), total+n
		}
	}
	if total >= maxPending {
		h.flush(waiting...)
	}
}

// Append queues the batch that the target has just computed. The spans must be in the batch's order.
func (h *Head) Append(spans []sched.Span) error {
	state, index := h.states(), int32(0)
	for _, span := range spans {
		h.endDraft(span.Seq)
		s := &h.sequences[span.Seq]
		for i, id := range span.Tokens {
			t := token{id: id}
			if h.Kind != checkpoint.Assistant || i >= len(span.Tokens)-span.Rows {
				if t.state = state(index); t.state == nil {
					return errors.New("llama.cpp gave no hidden state")
				}
			}
			s.pending, index = append(s.pending, t), index+1
			enough := len(s.pending) >= h.networks[0].size || len(s.pending) >= maxPending && i == len(span.Tokens)-1
			if enough && span.Drafts == 0 {
				h.flush(span.Seq)
			}
		}
	}
	return nil
}

// states returns a function that copies what the head reads of a token in the target's batch.
func (h *Head) states() func(index int32) []float32 {
	if h.Kind.IsMTP() {
		return func(index int32) []float32 {
			return slices.Clone(floats(abi.Hidden.Last(h.Target, index), 0, h.stateWidth))
		}
	}
	var inputs []*float32
	for _, layer := range h.TargetLayers {
		if layer == h.Layers && h.Kind == checkpoint.EAGLE3 {
			inputs = append(inputs, abi.Hidden.AllLast(h.Target))
		} else {
			inputs = append(inputs, abi.Hidden.Layer(h.Target, uint32(layer)))
		}
	}
	return func(index int32) []float32 {
		state := make([]float32, 0, len(inputs)*h.stateWidth)
		for _, input := range inputs {
			state = append(state, floats(input, int(index), h.stateWidth)...)
		}
		return state
	}
}

// floats returns a row of the matrix that starts at first, or nil if first is nil.
func floats(first *float32, row, width int) []float32 {
	if first == nil {
		return nil
	}
	return unsafe.Slice(first, (row+1)*width)[row*width:]
}

// AppendImage records that the target has added an image's cells at start.
func (h *Head) AppendImage(seq sched.Seq, start, cells int) {
	h.endDraft(seq)
	s := &h.sequences[seq]
	s.images = append(s.images, image{int32(start), int32(cells)})
}

// Cut truncates a sequence to the given number of the target's cells.
func (h *Head) Cut(seq sched.Seq, cells int) {
	h.endDraft(seq)
	s := &h.sequences[seq]
	n := s.text(cells)
	s.images = slices.DeleteFunc(s.images, func(i image) bool { return int(i.Start) >= cells })
	if n < s.fed || n == 0 {
		// The next token goes with an empty state, as a sequence's first does.
		s.fed, s.lastState = n, nil
		h.trim(seq)
	}
	s.pending = slices.Delete(s.pending, min(n-s.fed, len(s.pending)), len(s.pending))
}

// Fork gives the empty dst the first cells of src.
func (h *Head) Fork(dst, src sched.Seq, cells int) {
	h.duplicate(dst, src, cells)
	h.Cut(dst, cells)
}

// duplicate copies at least the first cells of src to dst. It feeds them first, so that the two share them as the
// target's sequences do.
func (h *Head) duplicate(dst, src sched.Seq, cells int) {
	from := &h.sequences[src]
	if n := max(from.text(cells)-from.fed, 0); n < len(from.pending) {
		later := slices.Clone(from.pending[n:])
		from.pending = from.pending[:n]
		defer func() { from.pending = later }()
	}
	h.flush(src)
	h.sequences[dst] = sequence{fed: from.fed, lastState: from.lastState, images: slices.Clone(from.images)}
	for _, n := range h.networks {
		if err := n.fork(dst, src); err != nil {
			n.cut(dst, 0)
			h.Failed(err)
		}
	}
}

// trim removes any draft tokens from the networks' caches.
func (h *Head) trim(seq sched.Seq) {
	for _, n := range h.networks {
		n.cut(seq, h.position(h.sequences[seq].fed))
	}
}

// position returns the head's position for a sequence's ith text token. EAGLE-3 skips the first token, which has no
// state before it.
func (h *Head) position(i int) llama.Pos {
	if h.Kind == checkpoint.EAGLE3 {
		i--
	}
	return llama.Pos(i)
}

func (h *Head) flush(seqs ...sched.Seq) {
	if err := h.feed(seqs); err != nil {
		h.Failed(err)
	}
}

// feed runs the sequences' queued tokens through the networks, and ends every draft. After an error, the networks'
// caches for those sequences are empty, and resume at their next tokens.
func (h *Head) feed(seqs []sched.Seq) error {
	var states [][]float32
	for seq := range h.sequences {
		h.endDraft(sched.Seq(seq))
	}
	for _, seq := range seqs {
		for _, t := range h.sequences[seq].pending {
			states = append(states, t.state)
		}
	}
	var err error
	if h.Kind == checkpoint.EAGLE3 {
		err = h.networks[0].encode(states)
	}
	var entries []entry
	for _, seq := range seqs {
		s := &h.sequences[seq]
		for _, t := range s.pending {
			switch e := (entry{seq, h.position(s.fed), t.id, s.lastState}); {
			case h.Kind == checkpoint.DFlash:
				e.state = states[0]
				entries = append(entries, e)
			case h.Kind != checkpoint.Assistant && e.position >= 0:
				entries = append(entries, e)
			}
			s.fed, s.lastState, states = s.fed+1, states[0], states[1:]
		}
		s.pending = nil
	}
	for _, n := range h.networks {
		if err == nil {
			err = n.writeKV(entries)
		}
	}
	if err != nil {
		for _, seq := range seqs {
			h.reset(seq)
		}
	}
	return err
}

func (h *Head) reset(seq sched.Seq) {
	h.sequences[seq].lastState = nil
	for _, n := range h.networks {
		n.cut(seq, 0)
	}
}
