package head

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// A saved state is a series of length-prefixed sections: the images, the last hidden state, and libllama's bytes for
// each network.
const lengthBytes = 8

var errShort = errors.New("the head's state is too short")

func (h *Head) saved(part seqstate.Part) []*network {
	if h.Kind == checkpoint.Assistant || part == seqstate.Partial && !h.Windowed {
		return nil
	}
	return h.networks
}

// Size is the number of bytes that Save fills.
func (h *Head) Size(seq sched.Seq, part seqstate.Part) int {
	h.flush(seq)
	s := &h.sequences[seq]
	size := 2*lengthBytes + binary.Size(s.images) + binary.Size(s.lastState)
	for _, n := range h.saved(part) {
		size += lengthBytes + seqstate.Size(n.context, seq, part)
	}
	return size
}

// Save fills the start of a state, and returns the rest. A snapshot is [seqstate.Whole], and a checkpoint [seqstate.Partial].
func (h *Head) Save(seq sched.Seq, part seqstate.Part, state []byte) (rest []byte, _ error) {
	if len(state) < h.Size(seq, part) {
		return nil, errShort
	}
	next := func(size int) (section []byte) {
		binary.LittleEndian.PutUint64(state, uint64(size))
		section, state = state[lengthBytes:][:size], state[lengthBytes+size:]
		return section
	}
	for _, data := range []any{h.sequences[seq].images, h.sequences[seq].lastState} {
		if _, err := binary.Encode(next(binary.Size(data)), binary.LittleEndian, data); err != nil {
			return nil, err
		}
	}
	for _, n := range h.saved(part) {
		if err := seqstate.Save(n.context, seq, part, next(seqstate.Size(n.context, seq, part))); err != nil {
			return nil, fmt.Errorf("the head: %w", err)
		}
	}
	return state, nil
}

// Restore loads a snapshot of the given number of cells from the start of state into an empty sequence, and returns the
// rest. After an error, the caller must cut the sequence to 0.
func (h *Head) Restore(seq sched.Seq, cells int, state []byte) (rest []byte, _ error) {
	h.flush() // This ends all drafts, whose cells the target does not count.
	return h.load(seq, cells, seqstate.Whole, state)
}

// RollBack is Restore for a checkpoint of the first cells of src, which may be dst.
func (h *Head) RollBack(dst, src sched.Seq, cells int, state []byte) (rest []byte, _ error) {
	if h.flush(src); dst != src {
		h.duplicate(dst, src, cells)
	}
	defer h.trim(dst)
	return h.load(dst, cells, seqstate.Partial, state)
}

func (h *Head) load(seq sched.Seq, cells int, part seqstate.Part, state []byte) (rest []byte, _ error) {
	sections := make([][]byte, 2+len(h.saved(part)))
	for i := range sections {
		if len(state) < lengthBytes || binary.LittleEndian.Uint64(state) > uint64(len(state)-lengthBytes) {
			return nil, errShort
		}
		end := lengthBytes + int(binary.LittleEndian.Uint64(state))
		sections[i], state = state[lengthBytes:end], state[end:]
	}
	s := sequence{images: decode[image](sections[0]), lastState: decode[float32](sections[1])}
	s.fed = s.text(cells)
	h.sequences[seq] = s
	for i, n := range h.saved(part) {
		if err := seqstate.Restore(n.context, seq, part, sections[2+i]); err != nil {
			return nil, fmt.Errorf("the head: %w", err)
		}
	}
	return state, nil
}

// decode parses a section as a slice. It returns nil for an empty section.
func decode[T any](section []byte) []T {
	var one T
	values := slices.Grow([]T(nil), len(section)/binary.Size(one))[:len(section)/binary.Size(one)]
	_, _ = binary.Decode(section, binary.LittleEndian, values) // This cannot fail, as values fits the section.
	return values
}
