package matmul

// Q8_0 is a scale and 32 signed bytes.
var Q8_0 = &Type{Name: "Q8_0", Weights: group, Bytes: 34, decode: func(stored []byte, b *block) {
	b.scale = half(stored)
	for i := range group {
		b.values[i] = int32(int8(stored[2+i]))
	}
}}
