package deltanet

import (
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
)

// chunk is the number of positions between two updates of S. Results change with it.
const chunk = 16

// A state has room for two chunks, so the guesses must fit in one. Otherwise this does not compile.
const _ = uint(chunk - kv.Rollback)

// Shape is how a sequence's state lies in memory: all of one key head's, and then the next one's.
type Shape struct {
	*model.DeltaNet
	// A key head serves a group of value heads. Its channels are its query, its key and their values.
	// Channels and width, which is that of a value, are padded.
	group, channels, width int
	// ring is the number of tokens whose inputs the convolution may need.
	ring int
}

// ShapeOf returns that of a layer.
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
	// matrices has S for each value head, as it is before the chunk of the first token that is not settled.
	matrices []float32
	// chunks has that chunk and the next, by the parity of their numbers.
	chunks [2]updates
	// inputs has a token's channels before the convolution, at its position modulo the ring.
	inputs []float32
}

// updates is what a chunk's tokens add to S.
type updates struct {
	// keys is by element and then by token. The others are by value head and then by token.
	keys, values, decays []float32
}

func (s *Shape) headOf(state []float32, i int) (h head) {
	memory := cutter(part(state, i, s.headFloats()))
	h.matrices = memory.cut(s.matrixFloats())
	for c := range h.chunks {
		h.chunks[c] = updates{memory.cut(s.KeySize * chunk), memory.cut(s.group * chunk * s.width), memory.cut(s.group * chunk)}
	}
	h.inputs = memory
	return h
}

// cutter is memory that is handed out from its front.
type cutter []float32

func (c *cutter) cut(n int) []float32 {
	front := (*c)[:n]
	*c = (*c)[n:]
	return front
}

// LiveFloats is the size of what [Shape.Live] visits.
func (s *Shape) LiveFloats(e kv.Extent) int {
	tokens, inputs := e.Len-e.Settled/chunk*chunk, e.Len-s.firstInput(e)
	return s.KeyHeads * (s.matrixFloats() + tokens*(s.KeySize+s.group*(s.width+1)) + inputs*s.channels)
}

func (s *Shape) firstInput(e kv.Extent) int { return max(e.Settled+1-s.Convolution.Taps, 0) }

// Live visits the parts of a state that a sequence needs in order to go on. The rest may be left from other tokens.
func (s *Shape) Live(state []float32, e kv.Extent, visit func([]float32)) {
	for i := range s.KeyHeads {
		h := s.headOf(state, i)
		visit(h.matrices)
		for c := e.Settled / chunk; c*chunk < e.Len; c++ {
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
