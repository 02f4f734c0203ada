package convert

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// format is a way of storing floats.
type format struct {
	size   int
	decode func([]byte) float32
}

// formats is keyed by safetensors dtype.
var formats = map[string]format{
	"F32":  {4, func(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }},
	"BF16": {2, func(b []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16) }},
	"F16":  {2, func(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }},
}

// toF16 fills dst from src, and reports whether every result is finite.
func (f format) toF16(dst, src []byte) bool {
	for i := range len(dst) / 2 {
		v := float16.Fromfloat32(f.decode(src[i*f.size:]))
		if !v.IsFinite() {
			return false
		}
		binary.LittleEndian.PutUint16(dst[2*i:], v.Bits())
	}
	return true
}

// toF32 fills dst from src, and reports whether every result is finite.
func (f format) toF32(dst, src []byte) bool {
	for i := range len(dst) / 4 {
		v := f.decode(src[i*f.size:])
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return false
		}
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(v))
	}
	return true
}
