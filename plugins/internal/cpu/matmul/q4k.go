package matmul

// Q4K is two scales, a 6-bit scale and minimum for each group, and 256 codes of 4 bits.
var Q4K = &Type{Name: "Q4_K", Weights: superblock, Bytes: 144, decode: func(stored []byte, b *block) {
	scales := b.readScalesAndMins(stored)
	for i := range superblock {
		b.values[i] = scales[i/group] * pairedNibble(stored[16:], i)
	}
}}

func (b *block) readScalesAndMins(stored []byte) (scales [superblock / group]int32) {
	b.scale, b.minScale = half(stored), -half(stored[2:])
	var mins [superblock / group]int32
	for g := range 4 {
		scale, least, shared := int32(stored[4+g]), int32(stored[8+g]), int32(stored[12+g])
		scales[g], mins[g] = scale&63, least&63
		scales[4+g], mins[4+g] = scale>>6<<4|shared&15, least>>6<<4|shared>>4
	}
	for i := range b.mins {
		b.mins[i] = mins[i/group]
	}
	return scales
}

// pairedNibble reads runs of 32 bytes that hold one group in their low halves, and the next in their high ones.
func pairedNibble(codes []byte, i int) int32 {
	return int32(codes[i/64*32+i%32] >> (i / 32 % 2 * 4) & 15)
}
