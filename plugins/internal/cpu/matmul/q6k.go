package matmul

// Q6K is the low 4 and the top 2 bits of 256 codes around 32, a signed scale for each 16, and a scale.
var Q6K = &Type{Name: "Q6_K", Weights: superblock, Bytes: 210, decode: func(stored []byte, b *block) {
	b.scale = half(stored[208:])
	for i := range superblock {
		part, quarter := i/128, i/group%4
		low, top := stored[64*part+i%64]>>(quarter/2*4)&15, stored[128+32*part+i%group]>>(2*quarter)&3
		b.values[i] = int32(int8(stored[192+i/16])) * (int32(top<<4|low) - 32)
	}
}}
