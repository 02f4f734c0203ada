package main

// This file has the K-quants of 2 and 3 bits.

var (
	q2K = format{"Q2_K", 256, 84, input{block: 256, halves: true, sums: true}, true, func(k kernel) {
		k.transpose(0, 0)
		k.splitNibbles()
		k.stashRegisters(header)
		for g := range 8 {
			k.prefetch(g+1, 8)
			k.twoBits(16, g)
			k.halfScales(g)
			k.multiply(pass{first: g == 0, parts: []part{{count: 4, scale: scale0}, {first: 4, step: 4, count: 4, scale: scale1}}})
		}
		k.gather(0, 80, 4)
		k.finishWithMins(header+4, 16)
	}, &dotFormat{80, func(d dots) {
		d.op("VBROADCASTI32X4", stored(0, 0), halfScales)
		d.op("VPMOVZXBW", d.narrow(halfScales), halfScales)
		d.op("VPSRLVW", d.words(func(i int) int { return i / 16 * 4 }), halfScales, halfScales)
		d.op("AND", d.held(d.bytewise(15)), halfScales, halfScales)
	}, func(d dots, quarter int) { d.twoBits(16, quarter) }}}
	q3K = format{"Q3_K", 256, 110, input{block: 256, offset: 4, halves: true}, true, func(k kernel) {
		// Two words have the scales' low nibbles, and the last their top bits.
		k.transpose(0, 92)
		for i := range 4 {
			k.op("VMOVUPS", k.bytewise(15<<(i/2*4)), spare0)
			k.moveBits(4, 1+i%2, -i/2*4)
			k.op("VMOVUPS", k.bytewise(3<<(2*i)), spare0)
			k.moveBits(5, 3, 4-2*i)
			k.op("OR", 5, 4, 4)
			k.op("VPSUBB", k.bytewise(32), 4, 4)
			k.op("VMOVUPS", 4, k.stash(header+i))
		}
		k.stashGroup(topBits, 0)
		for g := range 8 {
			k.prefetch(g+1, 8)
			k.twoBits(32, g)
			k.addTopBits(g, 1, 2)
			k.halfScales(g)
			k.multiply(pass{first: g == 0, parts: halfGroups(scale0, scale1)})
		}
		k.readScale(108)
		k.finishSuperblock(nil)
	}, &dotFormat{108, func(d dots) {
		d.sixBits(92, func(word int) (low, top int) { return 8*(4+word%8) + word%16/8*4, 8*(12+word%4) + word%16/4*2 })
		d.centerScales()
	}, func(d dots, quarter int) {
		d.twoBits(32, quarter)
		d.twice(0)
		d.takeBits(1, 2, 2*quarter, 2*quarter+1)
	}}}
)

func (d dots) twoBits(offset, quarter int) {
	d.twice(offset + quarter/2*32)
	d.takeBits(2, 0, quarter%2*4, quarter%2*4+2)
}

// twoBits reads a group from runs of 32 bytes that hold four. They must come in order.
func (k kernel) twoBits(offset, group int) {
	if group%4 == 0 {
		k.stashGroup(0, offset+8*group)
	}
	k.Reuse("TWO_BITS", func() {
		k.op("VMOVUPS", k.bytewise(3<<(group%4*2)), spare0)
		for i := range 8 {
			k.moveBits(i, k.stash(i), -group%4*2)
		}
	})
}
