package matmul

import (
	"encoding/binary"
	"math"
)

// The types of floats. Their activations are not rounded.
var (
	F16  = &Type{Name: "F16", Weights: floatRun, Bytes: 2 * floatRun, widen: half}
	BF16 = &Type{Name: "BF16", Weights: floatRun, Bytes: 2 * floatRun, widen: func(stored []byte) float32 {
		return math.Float32frombits(uint32(binary.LittleEndian.Uint16(stored)) << 16)
	}}
	F32 = &Type{Name: "F32", Weights: floatRun, Bytes: 4 * floatRun, widen: func(stored []byte) float32 {
		return math.Float32frombits(binary.LittleEndian.Uint32(stored))
	}}
)
