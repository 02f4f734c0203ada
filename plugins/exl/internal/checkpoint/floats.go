package checkpoint

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

var floatTypes = []string{"BF16", "F16", "F32"}

var elementBytes = map[string]int{"BF16": 2, "F16": 2, "F32": 4, "I16": 2, "I32": 4, "U8": 1}

// IsFloat reports whether [DecodeFloats] takes that type.
func IsFloat(dtype string) bool { return slices.Contains(floatTypes, dtype) }

// DecodeFloats widens elements of type "BF16", "F16" or "F32".
func DecodeFloats(dtype string, data []byte) []float32 { return hf.Floats[dtype].DecodeAll(data) }

// EncodeFloats rounds finite values to the nearest of type "BF16", "F16" or "F32", ties to even.
func EncodeFloats(dtype string, values []float32) []byte {
	data := make([]byte, 0, len(values)*elementBytes[dtype])
	for _, v := range values {
		switch bits := math.Float32bits(v); dtype {
		case "BF16":
			data = binary.LittleEndian.AppendUint16(data, uint16((bits+0x7FFF+bits>>16&1)>>16))
		case "F16":
			data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(v).Bits())
		default:
			data = binary.LittleEndian.AppendUint32(data, bits)
		}
	}
	return data
}
