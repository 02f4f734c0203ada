// Package head guesses tokens from a model's hidden states, by MTP, EAGLE-3 or DFlash. It is not public API.
//
// A head has the model's sequences, in KV caches of its own. It numbers only their text, so an image leaves no gap.
// The states of new tokens are held back, and read in one batch when a guess is wanted or enough have gathered.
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
	// mostHeld is how many tokens wait for a batch. So many take hardly longer each than a prompt's do.
	mostHeld = 32
	// mostSteps is how far a network may guess from its own states. Few are trained for more than three.
	mostSteps = 8
)

// Config is a head's place beside its model.
type Config struct {
	checkpoint.Head
	// Target is the model's context, and Layers the number of its blocks.
	Target llama.Context
	Layers int
	// End returns the position of a sequence's next token in the target.
	End func(sched.Seq) llama.Pos
	// Contexts has one for each network of the chain, with the target's sequences. They stay the caller's.
	Contexts []llama.Context
	// Hooks are theirs, or nil ones.
	Hooks []*graphhook.Hook
	// Windowed says that they keep only a window of each sequence.
	Windowed bool
	// Unshared says that a fork needs its own copy of what later tokens overwrite.
	Unshared bool
	// Intact fails if the weights can no longer be read.
	Intact func() error
	// Failed is told of a fault that only makes the guesses worse.
	Failed func(error)
}

// Head follows a model's sequences, so it must be told of every change to them. It is for one goroutine.
type Head struct {
	Config
	networks  []*network
	sequences []sequence
	// tapWidth is that of one of the target's states.
	tapWidth int
}

var _ draft.Head = (*Head)(nil)

// sequence is what a head has of one outside its KV caches.
type sequence struct {
	// fed counts the tokens of text that the networks have read, and held has those that follow.
	fed  int
	held []token
	// carried is the state of the last token that was fed, as the networks take it. It is nil after a cut among those.
	carried []float32
	images  []image
	// run has the state that goes with each token of the run, and with the next. It is nil outside a run.
	run [][]float32
	// block is where a DFlash run's logits begin.
	block int32
}

// token has the target's state after it.
type token struct {
	id    int32
	state []float32
}

// image is cells of the target that the head leaves out.
type image struct{ Start, Cells int32 }

// text counts the tokens among the first cells.
func (s *sequence) text(cells int) int {
	n := cells
	for _, image := range s.images {
		if int(image.Start) < cells {
			n -= int(image.Cells)
		}
	}
	return n
}

// Show has a target keep the states that a head reads. Call it before the first batch.
func Show(target llama.Context, head checkpoint.Head, layers int) {
	if head.Kind.IsMTP() {
		// An assistant needs nothing of a prompt but its end, and Gemma 4 spares the rest its last layers.
		abi.Hidden.ShowLast(target, true, head.Kind == checkpoint.Assistant)
	}
	for _, layer := range head.Taps {
		if layer == layers && head.Kind == checkpoint.EAGLE3 {
			abi.Hidden.ShowLast(target, true, false)
		} else {
			abi.Hidden.ShowLayer(target, uint32(layer), true)
		}
	}
}

// New returns a head for a target whose sequences are empty, and that has been given to [Show].
func New(c Config) (*Head, error) {
	model := llama.GetModel(c.Target)
	h := &Head{Config: c, sequences: make([]sequence, llama.NSeqMax(c.Target)), tapWidth: int(llama.ModelNEmbd(model))}
	if c.Kind.IsMTP() {
		h.tapWidth = int(llama.ModelNEmbdOut(model))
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

// Close comes before the contexts are freed.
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
	return mostSteps
}

// BeforeStep reads the tokens that have gathered. Between steps, none of them is a guess.
func (h *Head) BeforeStep() {
	var waiting []sched.Seq
	total := 0
	for seq := range h.sequences {
		if n := len(h.sequences[seq].held); n > 0 {
			waiting, total = append(waiting, sched.Seq(seq)), total+n
		}
	}
	if total >= mostHeld {
		h.catchUp(waiting...)
	}
}

// Append takes the spans of the batch that the target has just computed, in its order.
func (h *Head) Append(spans []sched.Span) error {
	state, index := h.states(), int32(0)
	for _, span := range spans {
		h.endRun(span.Seq)
		s := &h.sequences[span.Seq]
		for i, id := range span.Tokens {
			t := token{id: id}
			if h.Kind != checkpoint.Assistant || i >= len(span.Tokens)-span.Rows {
				if t.state = state(index); t.state == nil {
					return errors.New("llama.cpp gave no hidden state")
				}
			}
			s.held, index = append(s.held, t), index+1
			enough := len(s.held) >= h.networks[0].size || len(s.held) >= mostHeld && i == len(span.Tokens)-1
			if enough && span.Guesses == 0 {
				h.catchUp(span.Seq)
			}
		}
	}
	return nil
}

// states returns a function that copies what the head reads of a token in the target's batch.
func (h *Head) states() func(index int32) []float32 {
	if h.Kind.IsMTP() {
		return func(index int32) []float32 {
			return slices.Clone(floats(abi.Hidden.Last(h.Target, index), 0, h.tapWidth))
		}
	}
	var taps []*float32
	for _, layer := range h.Taps {
		if layer == h.Layers && h.Kind == checkpoint.EAGLE3 {
			taps = append(taps, abi.Hidden.AllLast(h.Target))
		} else {
			taps = append(taps, abi.Hidden.Layer(h.Target, uint32(layer)))
		}
	}
	return func(index int32) []float32 {
		state := make([]float32, 0, len(taps)*h.tapWidth)
		for _, tap := range taps {
			state = append(state, floats(tap, int(index), h.tapWidth)...)
		}
		return state
	}
}

// floats is one of the rows that begin at first, or nil if that is.
func floats(first *float32, row, width int) []float32 {
	if first == nil {
		return nil
	}
	return unsafe.Slice(first, (row+1)*width)[row*width:]
}

// AppendImage takes cells that the target has added at start.
func (h *Head) AppendImage(seq sched.Seq, start, cells int) {
	h.endRun(seq)
	s := &h.sequences[seq]
	s.images = append(s.images, image{int32(start), int32(cells)})
}

// Cut keeps a sequence's first cells.
func (h *Head) Cut(seq sched.Seq, cells int) {
	h.endRun(seq)
	s := &h.sequences[seq]
	n := s.text(cells)
	s.images = slices.DeleteFunc(s.images, func(i image) bool { return int(i.Start) >= cells })
	if n < s.fed || n == 0 {
		// The next token goes with an empty state, as a sequence's first does.
		s.fed, s.carried = n, nil
		h.trim(seq)
	}
	s.held = slices.Delete(s.held, min(n-s.fed, len(s.held)), len(s.held))
}

// Fork gives the empty dst the first cells of src.
func (h *Head) Fork(dst, src sched.Seq, cells int) {
	h.duplicate(dst, src, cells)
	h.Cut(dst, cells)
}

// duplicate gives dst at least those cells. They are fed first, so that they are shared as the target's are.
func (h *Head) duplicate(dst, src sched.Seq, cells int) {
	from := &h.sequences[src]
	if n := max(from.text(cells)-from.fed, 0); n < len(from.held) {
		later := slices.Clone(from.held[n:])
		from.held = from.held[:n]
		defer func() { from.held = later }()
	}
	h.catchUp(src)
	h.sequences[dst] = sequence{fed: from.fed, carried: from.carried, images: slices.Clone(from.images)}
	for _, n := range h.networks {
		if err := n.fork(dst, src); err != nil {
			n.cut(dst, 0)
			h.Failed(err)
		}
	}
}

// trim removes from the networks all but the tokens that were fed.
func (h *Head) trim(seq sched.Seq) {
	for _, n := range h.networks {
		n.cut(seq, h.position(h.sequences[seq].fed))
	}
}

// position is that of a sequence's ith token of text. EAGLE-3 has none for the first, which follows no state.
func (h *Head) position(i int) llama.Pos {
	if h.Kind == checkpoint.EAGLE3 {
		i--
	}
	return llama.Pos(i)
}

func (h *Head) catchUp(seqs ...sched.Seq) {
	if err := h.feed(seqs); err != nil {
		h.Failed(err)
	}
}

// feed has the networks read what those sequences hold back, and ends every run. After an error, the networks
// have forgotten those sequences, and go on from their next tokens.
func (h *Head) feed(seqs []sched.Seq) error {
	var states [][]float32
	for seq := range h.sequences {
		h.endRun(sched.Seq(seq))
	}
	for _, seq := range seqs {
		for _, t := range h.sequences[seq].held {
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
		for _, t := range s.held {
			switch e := (entry{seq, h.position(s.fed), t.id, s.carried}); {
			case h.Kind == checkpoint.DFlash:
				e.state = states[0]
				entries = append(entries, e)
			case h.Kind != checkpoint.Assistant && e.position >= 0:
				entries = append(entries, e)
			}
			s.fed, s.carried, states = s.fed+1, states[0], states[1:]
		}
		s.held = nil
	}
	for _, n := range h.networks {
		if err == nil {
			err = n.read(entries)
		}
	}
	if err != nil {
		for _, seq := range seqs {
			h.forget(seq)
		}
	}
	return err
}

func (h *Head) forget(seq sched.Seq) {
	h.sequences[seq].carried = nil
	for _, n := range h.networks {
		n.cut(seq, 0)
	}
}
