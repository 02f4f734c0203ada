package matmul

import "math"

// mxfp4Values are twice the 4-bit floats.
var mxfp4Values = [16]int32{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}

// MXFP4 is an exponent and 32 floats of 4 bits.
var MXFP4 = &Type{Name: "MXFP4", Weights: group, Bytes: 17, decode: func(stored []byte, b *block) {
	b.scale = float32(math.Ldexp(1, int(stored[0])-128))
	for i := range group {
		b.values[i] = mxfp4Values[nibble(stored[1:], i)]
	}
}}
