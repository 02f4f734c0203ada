package head

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Part is how much of a sequence is saved.
type Part uint32

const (
	// Whole is for a snapshot.
	Whole Part = wholeState
	// Overwritten is for a checkpoint: the carried state, and any window.
	Overwritten Part = partialState
)

// A state is sections, each after its length: the images, the carried state, and libllama's bytes for each network.
const lengthBytes = 8

var errShort = errors.New("the head's state is too short")

func (h *Head) saved(part Part) []*network {
	if h.Kind == checkpoint.Assistant || part == Overwritten && !h.Windowed {
		return nil
	}
	return h.networks
}

// Size is the number of bytes that Save fills.
func (h *Head) Size(seq sched.Seq, part Part) int {
	h.catchUp(seq)
	s := &h.sequences[seq]
	size := 2*lengthBytes + binary.Size(s.images) + binary.Size(s.carried)
	for _, n := range h.saved(part) {
		size += lengthBytes + n.stateSize(seq, uint32(part))
	}
	return size
}

// Save fills the start of a state, and returns the rest.
func (h *Head) Save(seq sched.Seq, part Part, state []byte) (rest []byte, _ error) {
	if len(state) < h.Size(seq, part) {
		return nil, errShort
	}
	next := func(size int) (section []byte) {
		binary.LittleEndian.PutUint64(state, uint64(size))
		section, state = state[lengthBytes:][:size], state[lengthBytes+size:]
		return section
	}
	for _, data := range []any{h.sequences[seq].images, h.sequences[seq].carried} {
		if _, err := binary.Encode(next(binary.Size(data)), binary.LittleEndian, data); err != nil {
			return nil, err
		}
	}
	for _, n := range h.saved(part) {
		if err := n.save(seq, uint32(part), next(n.stateSize(seq, uint32(part)))); err != nil {
			return nil, err
		}
	}
	return state, nil
}

// Restore gives an empty sequence that many cells from the start of a whole state, and returns the rest.
// After an error, cut it to nothing.
func (h *Head) Restore(seq sched.Seq, cells int, state []byte) (rest []byte, _ error) {
	h.catchUp() // Runs take cells that the target does not count.
	return h.load(seq, cells, Whole, state)
}

// RollBack is Restore for a checkpoint of the first cells of src, which may be dst.
func (h *Head) RollBack(dst, src sched.Seq, cells int, state []byte) (rest []byte, _ error) {
	if h.catchUp(src); dst != src {
		h.duplicate(dst, src, cells)
	}
	defer h.trim(dst)
	return h.load(dst, cells, Overwritten, state)
}

func (h *Head) load(seq sched.Seq, cells int, part Part, state []byte) (rest []byte, _ error) {
	sections := make([][]byte, 2+len(h.saved(part)))
	for i := range sections {
		if len(state) < lengthBytes || binary.LittleEndian.Uint64(state) > uint64(len(state)-lengthBytes) {
			return nil, errShort
		}
		end := lengthBytes + int(binary.LittleEndian.Uint64(state))
		sections[i], state = state[lengthBytes:end], state[end:]
	}
	s := sequence{images: decode[image](sections[0]), carried: decode[float32](sections[1])}
	s.fed = s.text(cells)
	h.sequences[seq] = s
	for i, n := range h.saved(part) {
		if err := n.restore(seq, uint32(part), sections[2+i]); err != nil {
			return nil, err
		}
	}
	return state, nil
}

// decode returns nil for an empty section.
func decode[T any](section []byte) []T {
	var one T
	values := slices.Grow([]T(nil), len(section)/binary.Size(one))[:len(section)/binary.Size(one)]
	_, _ = binary.Decode(section, binary.LittleEndian, values) // They cannot be more than it holds.
	return values
}
