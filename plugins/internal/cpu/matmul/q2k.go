package matmul

// Q2K is a 4-bit scale and minimum for each 16 weights, 256 codes of 2 bits, and two scales.
var Q2K = &Type{Name: "Q2_K", Weights: superblock, Bytes: 84, decode: func(stored []byte, b *block) {
	b.scale, b.minScale = half(stored[80:]), -half(stored[82:])
	for i := range superblock {
		b.values[i], b.mins[i] = int32(stored[i/16]&15)*twoBits(stored[16:], i), int32(stored[i/16]>>4)
	}
}}

// twoBits reads runs of 32 bytes that hold four groups.
func twoBits(codes []byte, i int) int32 {
	return int32(codes[i/128*32+i%group] >> (i / group % 4 * 2) & 3)
}
