package matmul

// Q4_0 is a scale and 32 codes of 4 bits around 8.
var Q4_0 = &Type{Name: "Q4_0", Weights: group, Bytes: 18, decode: func(stored []byte, b *block) {
	b.scale = half(stored)
	for i := range group {
		b.values[i] = nibble(stored[2:], i) - 8
	}
}}

// Q4_1 is a scale, a minimum and 32 codes of 4 bits.
var Q4_1 = &Type{Name: "Q4_1", Weights: group, Bytes: 20, decode: func(stored []byte, b *block) {
	b.scale, b.minScale = half(stored), half(stored[2:])
	for i := range group {
		b.values[i], b.mins[i] = nibble(stored[4:], i), 1
	}
}}
