package attention

import (
	"encoding/binary"
	"math"
)

// rotate multiplies each whole block by a normalized Hadamard matrix, which is its own inverse. It spreads a key's
// few large elements, beside which 4 bits would lose the rest, and changes no dot product.
func rotate(x []float32) {
	for ; len(x) >= blockElements; x = x[blockElements:] {
		block := (*[blockElements]float32)(x)
		for half := 1; half < blockElements; half *= 2 {
			for first := 0; first < blockElements; first += 2 * half {
				for i := first; i < first+half; i++ {
					block[i], block[i+half] = block[i]+block[i+half], block[i]-block[i+half]
				}
			}
		}
		for i := range block {
			block[i] *= math.Sqrt2 / 8
		}
	}
}

// storeQ4 gives the largest value the code −8, and then fits the scale to all the codes.
func storeQ4(block []byte, given []float32) {
	var values [blockElements]float32
	rotate(values[:copy(values[:], given)])
	var largest float32
	for _, value := range values {
		if value*value > largest*largest {
			largest = value
		}
	}
	clear(block)
	if largest == 0 {
		return
	}
	var products, squares float32
	for i, value := range values {
		code := min(max(int32(value*(-8/largest)+8.5), 0), 15) - 8
		block[2+i%16] |= byte(code&15) << (i / 16 * 4)
		products, squares = products+value*float32(code), squares+float32(code*code)
	}
	binary.LittleEndian.PutUint16(block, half(products/squares))
}

// rotatingQueries is the job of copying Q, rotated as the keys are.
type rotatingQueries struct {
	from, to Vectors
	heads    int
}

func (r *rotatingQueries) Do(row, _ int) {
	for head := range r.heads {
		copy(r.to.at(row, head), r.from.at(row, head))
		rotate(r.to.at(row, head))
	}
}

func (d *Driver) rotateQueries() {
	r, rows := &d.rotated, len(d.Plan.Rows)
	data := resize(r.to.Data, rows*d.Heads*d.Q.Width)
	*r = rotatingQueries{d.Q, Vectors{Data: data, Width: d.Q.Width, RowStride: d.Heads * d.Q.Width, HeadStride: d.Q.Width}, d.Heads}
	d.team.Run(rows, r)
	d.Q = r.to
}

// rotatingBack is the job of undoing the values' rotation in Out.
type rotatingBack Driver

func (d *rotatingBack) Do(row, _ int) {
	for head := range d.Heads {
		rotate(d.Out.at(row, head))
	}
}
