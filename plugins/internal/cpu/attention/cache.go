package attention

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// Format is how a cache stores a vector.
type Format int

// The formats.
const (
	// F16 is half precision.
	F16 Format = iota
	// Q8 is ggml's Q8_0: blocks of a half-precision scale and 32 signed bytes.
	Q8
	// Q4 has blocks of a half-precision scale and 16 bytes, whose low halves are the first 16 signed codes.
	// The vector is rotated first, so this is not ggml's Q4_0.
	Q4
	formats
)

const blockElements = 32

// blockBytes is the size of a block of Q8 or Q4.
func (f Format) blockBytes() int {
	if f == Q4 {
		return 2 + blockElements/2
	}
	return 2 + blockElements
}

// Pad rounds a width up to one that the kernels take.
func (f Format) Pad(width int) int {
	if f == F16 {
		return roundUp(width, 16)
	}
	return roundUp(width, blockElements)
}

// Bytes is the size of a vector, with its padding.
func (f Format) Bytes(width int) int {
	if f == F16 {
		return 2 * f.Pad(width)
	}
	return f.Pad(width) / blockElements * f.blockBytes()
}

// Cache holds a key or a value for each cell and KV head. Strides count bytes.
type Cache struct {
	Data   []byte
	Format Format
	// Width includes the padding, which is zeros.
	Width, CellStride, HeadStride int
}

func (c *Cache) at(cell, head int) []byte {
	return c.Data[cell*c.CellStride+head*c.HeadStride:][:c.Format.Bytes(c.Width)]
}

// greatestHalf is the largest finite half-precision number. Stored values are clamped to it, since a masked value is
// still multiplied by 0, and infinity would give NaN.
const greatestHalf = 65504

// Store rounds a vector into a cache. Several threads may store at once.
func (d *Driver) Store(c *Cache, cell, head int, vector []float32) {
	dst := c.at(cell, head)
	if c.Format != F16 {
		for size := c.Format.blockBytes(); len(dst) > 0; dst, vector = dst[size:], vector[min(blockElements, len(vector)):] {
			if values := vector[:min(blockElements, len(vector))]; c.Format == Q4 {
				storeQ4(dst[:size], values)
			} else {
				storeQ8(dst[:size], values)
			}
		}
		return
	}
	halves, whole := team.View[uint16](dst), len(vector)&^7
	if whole > 0 {
		d.halve(&halves[0], &vector[0], whole)
	}
	for i := whole; i < len(vector); i++ {
		halves[i] = half(vector[i])
	}
	clear(halves[len(vector):])
}

func half(x float32) uint16 {
	if x < greatestHalf {
		return float16.Fromfloat32(max(x, -greatestHalf)).Bits()
	}
	return float16.Fromfloat32(greatestHalf).Bits()
}

func storeQ8(block []byte, values []float32) {
	const rounder = 3 << 22 // Adding it leaves a whole number in the low bits.
	var most uint32
	for _, value := range values {
		most = max(most, math.Float32bits(value)&math.MaxInt32)
	}
	scale := half(math.Float32frombits(most) / 127)
	binary.LittleEndian.PutUint16(block, scale)
	inverse := 127 / (math.Float32frombits(most) + 1e-20)
	for i, value := range values {
		block[2+i] = byte(math.Float32bits(float32(value*inverse) + rounder))
	}
	clear(block[2+len(values):])
}

// element reads one number of a stored vector.
func (f Format) element(vector []byte, i int) float32 {
	if f == F16 {
		return float16.Frombits(binary.LittleEndian.Uint16(vector[2*i:])).Float32()
	}
	block := vector[i/blockElements*f.blockBytes():]
	if f == Q4 {
		codes := int8(block[2+i%16])
		if i%blockElements < 16 {
			codes <<= 4
		}
		return F16.element(block, 0) * float32(codes>>4)
	}
	return F16.element(block, 0) * float32(int8(block[2+i%blockElements]))
}
