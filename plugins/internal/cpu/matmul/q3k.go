package matmul

// Q3K is the top bit and the low 2 bits of 256 codes around 4, a 6-bit scale around 32 for each 16, and a scale.
var Q3K = &Type{Name: "Q3_K", Weights: superblock, Bytes: 110, decode: func(stored []byte, b *block) {
	b.scale = half(stored[108:])
	for i := range superblock {
		s := i / 16
		scale := int32(stored[104+s%4]>>(s/4*2)&3<<4|stored[96+s%8]>>(s/8*4)&15) - 32
		top := int32(stored[i%group] >> (i / group) & 1)
		b.values[i] = scale * ((top<<2 | twoBits(stored[32:], i)) - 4)
	}
}}
