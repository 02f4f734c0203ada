package deltanet

import (
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
)

// chunk is the number of positions between two updates of S. Results change with it.
const chunk = 16

// A state has room for two chunks, so a draft must fit in one. If it does not, this fails to compile.
const _ = uint(chunk - kv.Rollback)

// Shape is the memory layout of a sequence's state, which is ordered by key head.
type Shape struct {
	*model.DeltaNet
	// group is the number of value heads that a key head serves. channels counts the head's query, key and values, and
	// width is the size of one value. Both are padded.
	group, channels, width int
	// ring is the number of tokens whose inputs the convolution may need.
	ring int
}

// ShapeOf returns the layout of a layer's state.
func ShapeOf(d *model.DeltaNet) Shape {
	pad := func(n int) int { return (n + lanes - 1) / lanes * lanes }
	group := d.ValueHeads / d.KeyHeads
	return Shape{d, group, pad(2*d.KeySize + group*d.ValueSize), pad(d.ValueSize), d.Convolution.Taps + kv.Rollback}
}

// Floats is the size of a state.
func (s *Shape) Floats() int { return s.KeyHeads * s.headFloats() }

func (s *Shape) headFloats() int {
	return s.matrixFloats() + 2*chunk*(s.KeySize+s.group*(s.width+1)) + s.ring*s.channels
}

// matrixFloats is the size of S for a group.
func (s *Shape) matrixFloats() int { return s.group * s.KeySize * s.width }

// head is one key head's part of a state.
type head struct {
	// matrices has S for each value head, as of the start of the chunk with the first uncommitted token.
	matrices []float32
	// chunks has that chunk and the next, by the parity of their numbers.
	chunks [2]updates
	// inputs has a token's channels before the convolution, at its position modulo the ring.
	inputs []float32
}

// updates is what a chunk's tokens add to S.
type updates struct {
	// keys is ordered by element and then by token. The others are ordered by value head and then by token.
	keys, values, decays []float32
}

func (s *Shape) headOf(state []float32, i int) (h head) {
	memory := splitter(part(state, i, s.headFloats()))
	h.matrices = memory.cut(s.matrixFloats())
	for c := range h.chunks {
		h.chunks[c] = updates{memory.cut(s.KeySize * chunk), memory.cut(s.group * chunk * s.width), memory.cut(s.group * chunk)}
	}
	h.inputs = memory
	return h
}

// splitter hands out consecutive parts of a slice.
type splitter []float32

func (c *splitter) cut(n int) []float32 {
	front := (*c)[:n]
	*c = (*c)[n:]
	return front
}

// LiveFloats is the size of what [Shape.Live] visits.
func (s *Shape) LiveFloats(e kv.Extent) int {
	tokens, inputs := e.Len-e.Committed/chunk*chunk, e.Len-s.firstInput(e)
	return s.KeyHeads * (s.matrixFloats() + tokens*(s.KeySize+s.group*(s.width+1)) + inputs*s.channels)
}

func (s *Shape) firstInput(e kv.Extent) int { return max(e.Committed+1-s.Convolution.Taps, 0) }

// Live visits the parts of a state that a sequence needs in order to resume. The rest may hold stale data from other tokens.
func (s *Shape) Live(state []float32, e kv.Extent, visit func([]float32)) {
	for i := range s.KeyHeads {
		h := s.headOf(state, i)
		visit(h.matrices)
		for c := e.Committed / chunk; c*chunk < e.Len; c++ {
			u, tokens := h.chunks[c%2], min(chunk, e.Len-c*chunk)
			for element := range s.KeySize {
				visit(u.keys[element*chunk:][:tokens])
			}
			for v := range s.group {
				visit(u.values[v*chunk*s.width:][:tokens*s.width])
				visit(u.decays[v*chunk:][:tokens])
			}
		}
		for position := s.firstInput(e); position < e.Len; position++ {
			visit(part(h.inputs, position%s.ring, s.channels))
		}
	}
}
