package convert

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// toF16 fills dst from src, and reports whether every result is finite.
func toF16(f hf.Float, dst, src []byte) bool {
	for i := range len(dst) / 2 {
		v := float16.Fromfloat32(f.Decode(src[i*f.Bytes:]))
		if !v.IsFinite() {
			return false
		}
		binary.LittleEndian.PutUint16(dst[2*i:], v.Bits())
	}
	return true
}

// toF32 fills dst from src, and reports whether every result is finite.
func toF32(f hf.Float, dst, src []byte) bool {
	for i := range len(dst) / 4 {
		v := f.Decode(src[i*f.Bytes:])
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return false
		}
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(v))
	}
	return true
}
