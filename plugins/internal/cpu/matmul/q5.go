package matmul

// Q5_0 is a scale and 32 codes of 5 bits around 16.
var Q5_0 = &Type{Name: "Q5_0", Weights: group, Bytes: 22, decode: func(stored []byte, b *block) {
	b.scale = half(stored)
	for i := range group {
		b.values[i] = fiveBits(stored[2:], i) - 16
	}
}}

// Q5_1 is a scale, a minimum and 32 codes of 5 bits.
var Q5_1 = &Type{Name: "Q5_1", Weights: group, Bytes: 24, decode: func(stored []byte, b *block) {
	b.scale, b.minScale = half(stored), half(stored[2:])
	for i := range group {
		b.values[i], b.mins[i] = fiveBits(stored[4:], i), 1
	}
}}

// fiveBits reads four bytes of top bits, and then the nibbles.
func fiveBits(codes []byte, i int) int32 { return int32(codes[i/8]>>(i%8)&1)<<4 | nibble(codes[4:], i) }
