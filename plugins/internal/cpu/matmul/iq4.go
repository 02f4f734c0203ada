package matmul

var iq4Values = [16]int32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// IQ4NL is a scale and 32 indices into a table.
var IQ4NL = &Type{Name: "IQ4_NL", Weights: group, Bytes: 18, bounded: true, decode: func(stored []byte, b *block) {
	b.scale = half(stored)
	for i := range group {
		b.values[i] = iq4Values[nibble(stored[2:], i)]
	}
}}

// IQ4XS is a scale, the top 2 and the low 4 bits of each group's scale, and 256 such indices.
var IQ4XS = &Type{Name: "IQ4_XS", Weights: superblock, Bytes: 136, bounded: true, decode: func(stored []byte, b *block) {
	b.scale = half(stored)
	for i := range superblock {
		g := i / group
		scale := int32(stored[2+g/4]>>(g%4*2)&3<<4|stored[4+g/2]>>(g%2*4)&15) - 32
		b.values[i] = scale * iq4Values[nibble(stored[8+16*g:], i%group)]
	}
}}
