package main

var (
	iq4NL = format{"IQ4_NL", 32, 18, input{block: 32, offset: 128}, true, func(k kernel) {
		k.half(blockScale, 0)
		k.multiplyIQ4(k.onlyGroup(nil), nil, 2)
	}}
	iq4XS = format{"IQ4_XS", 256, 136, input{block: 256, offset: 128}, true, func(k kernel) {
		const evenScales, oddScales = 4, 5
		k.transpose(0, 0)
		// Byte i is to get the scales of groups 2i and 2i + 1, whose top bits are nibble i of the first word's high half.
		k.op("VPSHUFB", k.pick(2, none, 3, none), 0, 2)
		k.op("VPSLLW", "$4", 2, 3)
		k.op("OR", 3, 2, 2)
		for odd := range 2 {
			k.op("VMOVUPS", k.bytewise(3<<(2*odd)), spare0)
			k.moveBits(3, 2, spare0, 4-2*odd)
			k.op("VMOVUPS", k.bytewise(15<<(4*odd)), spare0)
			k.moveBits(4, 1, spare0, -4*odd)
			k.op("OR", 4, 3, 3)
			k.op("VPSUBB", k.bytewise(32), 3, 3)
			k.op("VMOVUPS", 3, k.stash(evenScales+odd))
		}
		for g := range 8 {
			k.prefetch(g+1, 8)
			k.integerScale(scale0, []int{evenScales, oddScales}[g%2], g/2, k.vnni() || k.transposesSums())
			k.multiplyIQ4(pass{first: g == 0}, scale0, 8+16*g)
		}
		k.half(blockScale, 0)
		k.finishSuperblock(nil)
	}}
)

func iq4Value(code int) int {
	return []int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}[code]
}

// multiplyIQ4 uses the first four stashes.
func (k kernel) multiplyIQ4(p pass, scale any, offset int) {
	if k.transposesSums() {
		k.nibbles(offset)
		k.lookUp(0, 0, 8, iq4Value)
		k.Reuse("ROW", func() { k.multiplySigned(p, scale) })
		return
	}
	iq4Byte := func(code int) int { return 128 + iq4Value(code) }
	k.multiplyBytes(p, scale, func(half int) {
		if k.vnni() {
			k.nibbles(offset)
			k.lookUp(0, 0, 8, iq4Byte)
			return
		}
		if half == 0 {
			k.transpose(0, offset)
		}
		k.takeNibbles(4, 0, half)
		k.lookUp(4, 0, 4, func(code int) int { return iq4Byte(code) >> 4 })
		k.lookUp(0, 0, 4, func(code int) int { return iq4Byte(code) & 15 })
	})
}
