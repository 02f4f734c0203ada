package matmul

// Q5K is [Q4K] with 32 bytes of top bits before the codes.
var Q5K = &Type{Name: "Q5_K", Weights: superblock, Bytes: 176, decode: func(stored []byte, b *block) {
	scales := b.readScalesAndMins(stored)
	for i := range superblock {
		top := int32(stored[16+i%group] >> (i / group) & 1)
		b.values[i] = scales[i/group] * (top<<4 | pairedNibble(stored[48:], i))
	}
}}
