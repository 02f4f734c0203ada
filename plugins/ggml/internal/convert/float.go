package convert

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// encode appends values as F16 or F32, and reports whether every result is finite.
func encode(out []byte, typ gguf.TensorType, values []float32) ([]byte, bool) {
	for _, v := range values {
		if typ == gguf.TensorTypeF16 {
			half := float16.Fromfloat32(v)
			if !half.IsFinite() {
				return nil, false
			}
			out = binary.LittleEndian.AppendUint16(out, half.Bits())
		} else {
			if !(math.Abs(float64(v)) <= math.MaxFloat32) {
				return nil, false
			}
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(v))
		}
	}
	return out, true
}
