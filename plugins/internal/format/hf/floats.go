package hf

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Float is a floating-point storage format.
type Float struct {
	Bytes int
	// Decode converts the first element of b to float32.
	Decode func(b []byte) float32
}

// Floats is keyed by a tensor's DType.
var Floats = map[string]Float{
	"BF16": {2, func(b []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16) }},
	"F16":  {2, func(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }},
	"F32":  {4, func(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }},
}

// DecodeAll widens every element of data.
func (f Float) DecodeAll(data []byte) []float32 {
	values := make([]float32, len(data)/f.Bytes)
	for i := range values {
		values[i] = f.Decode(data[i*f.Bytes:])
	}
	return values
}

// EncodeFloats rounds finite values to the nearest of type "BF16", "F16" or "F32", ties to even.
func EncodeFloats(dtype string, values []float32) []byte {
	data := make([]byte, 0, len(values)*ElementBytes[dtype])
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
