package matmul

// This file defines every result to the bit. The generated kernels are tested against it.

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/x448/float16"
)

const (
	// group is the number of weights that share a record of activations, and superblock the number in a K-quant's block.
	group, superblock = 32, 256
	// floatRun is the number of float products that are added together before they join the sum.
	floatRun = 8
)

// block is quantized weights, each of which is scale × value + minScale × min.
type block struct {
	values, mins    [superblock]int32
	scale, minScale float32
}

func half(stored []byte) float32 {
	return float16.Frombits(binary.LittleEndian.Uint16(stored)).Float32()
}

// nibble is the i-th weight of 32 whose first 16 are in the low halves of the bytes.
func nibble(codes []byte, i int) int32 { return int32(codes[i%16] >> (i / 16 * 4) & 15) }

// plainInputBytes has room for a row of floats, or for its blocks' scales and then its bytes.
func (m *Matrix) plainInputBytes() int { return 4 * m.Depth }

// leastMagnitude lets a block of zeros be divided by its greatest value.
const leastMagnitude = 0x1p-100

// loadPlainly rounds activations to 8 bits, with a scale for each block of the weights.
func (m *Matrix) loadPlainly(input []byte, x []float32) {
	if m.widen != nil {
		copy(team.View[float32](input), x)
		return
	}
	for b := range m.blocks() {
		values, most := x[b*m.Weights:][:m.Weights], float32(leastMagnitude)
		for _, value := range values {
			most = max(most, value, -value)
		}
		if m.bounded {
			most = max(most, bound(values))
		}
		team.View[float32](input)[b] = most / 127
		for i, value := range values {
			input[4*m.blocks()+b*m.Weights+i] = byte(int8(math.RoundToEven(float64(float32(value * (127 / most))))))
		}
	}
}

// bound is the least magnitude that 127 may stand for, if products with IQ4's table are to be summed in 16 bits. Once rounded,
// two neighbours must add up to 136 at most, and the magnitudes of the eight that share a sum to 258. For normally distributed
// values this is about 1.7 times the greatest, and so is their rounding error. With an outlier among them it is less.
func bound(values []float32) (most float32) {
	abs := func(x float32) float32 { return max(x, -x) }
	for x := range slices.Chunk(values, 16) {
		four := func(i int) float32 { return (abs(x[i]) + abs(x[i+8])) + (abs(x[i+4]) + abs(x[i+12])) }
		most = max(most, (four(0)+four(1))*(127.0/254), (four(2)+four(3))*(127.0/254))
		for pair := range slices.Chunk(x, 2) {
			most = max(most, abs(pair[0]+pair[1])*(127.0/135))
		}
	}
	return most
}

func (m *Matrix) multiplyPlainly(input []byte, rows []Row, from, to int) {
	var b block
	var floats [floatRun]float32
	for column := from; column < to; column++ {
		for _, row := range rows {
			row.Out[column] = 0
		}
		for at := range m.blocks() {
			stored := m.Data[(column*m.blocks()+at)*m.Bytes:][:m.Bytes]
			if m.widen == nil {
				m.decode(stored, &b)
			} else {
				for i := range floats {
					floats[i] = m.widen(stored[i*m.Bytes/floatRun:])
				}
			}
			for i, row := range rows {
				x, sum := input[i*m.plainInputBytes():], &row.Out[column]
				if m.widen == nil {
					*sum = fma(b.dot(x[4*m.blocks()+at*m.Weights:][:m.Weights]), team.View[float32](x)[at], *sum)
				} else {
					*sum += dot(floats[:], team.View[float32](x)[at*floatRun:])
				}
			}
		}
	}
}

// dot sums in integers, which are exact in any order.
func (b *block) dot(x []byte) float32 {
	var products, mins int32
	for i, value := range x {
		products, mins = products+b.values[i]*int32(int8(value)), mins+b.mins[i]*int32(int8(value))
	}
	return fma(b.minScale, float32(mins), float32(b.scale*float32(products)))
}

func dot(weights, x []float32) (sum float32) {
	for i, weight := range weights {
		sum = fma(weight, x[i], sum)
	}
	return sum
}

// fma is a × b + c with one rounding. The sum in float64 is rounded to odd, which makes the second rounding harmless.
func fma(a, b, c float32) float32 {
	product, addend := float64(float64(a)*float64(b)), float64(c)
	sum := product + addend
	part := sum - product
	if lost := (product - (sum - part)) + (addend - part); (lost < 0 || lost > 0) && math.Float64bits(sum)&1 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}
