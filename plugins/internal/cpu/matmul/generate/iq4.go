package main

// The table takes nearly all 8 bits. Its products fit in 16 only because the activations are scaled for that.

var (
	iq4NL = format{"IQ4_NL", 32, 18, input{block: 32, offset: 127, bounded: true}, true, func(k kernel) {
		k.readScale(0)
		k.unpackIQ4(2)
		k.multiply(k.onlyGroup(nil, k.iq4Parts(nil)...))
	}, nil}
	iq4XS = format{"IQ4_XS", 256, 136, input{block: 256, offset: 127, bounded: true}, true, func(k kernel) {
		const evenScales, oddScales = 0, 1
		k.transpose(0, 0)
		// Byte i is to get the scales of groups 2i and 2i + 1, whose top bits are nibble i of the first word's high half.
		k.op("VPSHUFB", k.pick(2, none, 3, none), 0, 2)
		k.op("VPSLLW", "$4", 2, 3)
		k.op("OR", 3, 2, 2)
		for odd := range 2 {
			k.op("VMOVUPS", k.bytewise(3<<(2*odd)), spare0)
			k.moveBits(3, 2, 4-2*odd)
			k.op("VMOVUPS", k.bytewise(15<<(4*odd)), spare0)
			k.moveBits(4, 1, -4*odd)
			k.op("OR", 4, 3, 3)
			k.op("VPSUBB", k.bytewise(32), 3, 3)
			k.op("VMOVUPS", 3, k.stash(evenScales+odd))
		}
		for g := range 8 {
			k.prefetch(g+1, 8)
			k.unpackIQ4(8 + 16*g)
			k.integerScale(scale0, []int{evenScales, oddScales}[g%2], g/2)
			k.multiply(pass{first: g == 0, parts: k.iq4Parts(scale0)})
		}
		k.readScale(0)
		k.finishSuperblock(nil)
	}, &dotFormat{0, func(d dots) {
		d.sixBits(0, func(word int) (low, top int) { return 32 + word%16/2*4, 16 + word%16/2*2 })
		d.centerScales()
	}, func(d dots, quarter int) {
		d.twice(8 + 32*quarter)
		d.op("VSHUFI32X4", "$0x50", packed, packed, packed) // Each group's bytes, twice.
		d.takeBits(4, 0, 0, 4, 0, 4)
		d.op("VPSHUFB", quarterCodes, d.held(d.nibbleTable(iq4Value)), quarterCodes)
	}}}
)

// iq4Parts cuts a group in two only for sums of 16 bits.
func (k kernel) iq4Parts(scale any) []part {
	if k.input.halves {
		return halfGroups(scale, scale)
	}
	return []part{{count: 8, scale: scale, correction: correctionAt}}
}

func (k kernel) unpackIQ4(offset int) {
	k.nibbles(offset)
	k.lookUp(iq4Value)
}

func iq4Value(code int) int {
	return 127 + []int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}[code]
}
