package main

var (
	q4K = format{"Q4_K", 256, 144, input{block: 256, sums: true}, true, func(k kernel) {
		k.withMins(4, func(g int) { k.pairedNibbles(16+g/2*32, 0, g%2) })
	}, &dotFormat{0, dots.scalesAndMins, func(d dots, quarter int) {
		d.twice(16 + 32*quarter)
		d.takeBits(4, 0, 0, 4)
	}}}
	q5K = format{"Q5_K", 256, 176, input{block: 256, sums: true}, true, func(k kernel) {
		k.stashGroup(topBits, 16)
		k.withMins(5, func(g int) {
			k.pairedNibbles(48+g/2*32, 0, g%2)
			k.addTopBits(g, 1, 4)
		})
	}, &dotFormat{0, dots.scalesAndMins, func(d dots, quarter int) {
		d.twice(48 + 32*quarter)
		d.takeBits(4, 0, 0, 4)
		d.twice(16)
		d.takeBits(1, 4, 2*quarter, 2*quarter+1)
	}}}
	q6K = format{"Q6_K", 256, 210, input{block: 256, offset: 32, halves: true}, true, func(k kernel) {
		k.transpose(0, 192)
		for i := range 4 {
			k.op("VMOVUPS", i, k.stash(header+i))
		}
		for g := range 8 {
			k.prefetch(g+1, 8)
			half, quarter := g/4, g%4
			if quarter == 0 {
				k.stashGroup(topBits, 128+32*half)
			}
			k.pairedNibbles(64*half+quarter%2*32, quarter%2*8, quarter/2)
			k.addTopBits(2*quarter, 2, 4)
			k.halfScales(g)
			k.multiply(pass{first: g == 0, parts: halfGroups(scale0, scale1)})
		}
		k.readScale(208)
		k.finishSuperblock(nil)
	}, &dotFormat{208, func(d dots) { d.op("VPMOVSXBW", stored(0, 192), d.narrow(halfScales)) }, func(d dots, quarter int) {
		half, from := quarter/2, quarter%2*4
		d.op("VMOVUPS", stored(0, 64*half), packed)
		d.takeBits(4, 0, from)
		d.twice(128 + 32*half)
		d.takeBits(2, 4, from, from+2)
	}}}
)

// The stashes of the K-quants. Those before them hold codes.
const topBits, header = 16, 24

// pairedNibbles reads one of the two groups in 32 bytes. The low one must come first, and stashes the high one.
func (k kernel) pairedNibbles(offset, stash, high int) {
	if high == 0 {
		k.codes(0, offset)
		k.codes(4, offset+16)
	}
	k.Reuse("NIBBLES", func() {
		k.op("VMOVUPS", k.bytewise(15), spare1)
		for i := range 8 {
			if high == 1 {
				k.op("AND", k.stash(stash+i), spare1, i)
				continue
			}
			k.op("VPSRLW", "$4", i, spare0)
			k.op("VMOVUPS", spare0, k.stash(stash+i))
			k.op("AND", spare1, i, i)
		}
	})
}

func (k kernel) stashGroup(stash, offset int) {
	k.codes(0, offset)
	k.codes(4, offset+16)
	k.stashRegisters(stash)
}

func (k kernel) stashRegisters(stash int) {
	for i := range 8 {
		k.op("VMOVUPS", i, k.stash(stash+i))
	}
}

// halfScales takes a group's two scales from the 16 bytes in the header's stash.
func (k kernel) halfScales(group int) {
	k.integerScale(scale0, header+group/2, group%2*2)
	k.integerScale(scale1, header+group/2, group%2*2+1)
}

// addTopBits puts some of the stashed top bits into each code.
func (k kernel) addTopBits(from, count, to int) {
	k.Reuse("TOP_BITS", func() {
		k.op("VMOVUPS", k.bytewise((1<<count-1)<<from), spare0)
		for i := range 8 {
			k.moveBits(spare1, k.stash(topBits+i), to-from)
			k.op("OR", spare1, i, i)
		}
	})
}

// withMins is for the blocks that begin with two scales, and 6 bits of scale and of minimum for each group.
func (k kernel) withMins(bits int, unpack func(group int)) {
	const scales, mins, floats = header, header + 2, header + 4
	k.transpose(0, 0)
	k.op("VMOVUPS", 0, k.stash(floats))
	k.op("VMOVUPS", k.bytewise(0xc0), spare0)
	for i, stash := range []int{scales, mins} {
		k.op("AND", k.bytewise(63), 1+i, 4)
		k.op("VMOVUPS", 4, k.stash(stash))
		k.moveBits(4, 1+i, -2)
		if i == 1 {
			k.op("VPSRLW", "$4", 3, 3)
		}
		k.op("AND", k.bytewise(15), 3, 5)
		k.op("OR", 5, 4, 4)
		k.op("VMOVUPS", 4, k.stash(stash+1))
	}
	for g := range 8 {
		k.prefetch(g+1, 8)
		unpack(g)
		k.integerScale(scale0, scales+g/4, g%4)
		k.multiply(pass{first: g == 0, parts: k.wholeGroup(bits, scale0)})
	}
	k.op("VMOVUPS", k.stash(floats), 0)
	k.finishWithMins(mins, 8)
}

func (d dots) scalesAndMins() {
	d.sixBits(0, func(word int) (low, top int) {
		group, isMin := word%16/2, word/16
		own := 8 * (4 + 4*isMin + group%4)
		if group < 4 {
			return own, own + 4
		}
		return 8*(8+group) + 4*isMin, own + 6
	})
}

// finishWithMins takes the block's two scales from the first register, and that many bytes of minimums from the stash.
func (k kernel) finishWithMins(stash, count int) {
	k.op("XOR", k.repeat(1<<31), 0, 0) // The minimums are subtracted.
	k.halves(blockScale, minScale, 0)
	for pair := range count / 2 {
		k.op("VMOVUPS", k.stash(stash+pair/2), pair)
		k.op("VPSHUFB", k.pick(pair%2*2, none, pair%2*2+1, none), pair, pair)
	}
	k.finishSuperblock(func(r row) {
		k.op("VPBROADCASTD", r.record(trailerSums), spare1)
		k.op("VPMADDWD", 0, spare1, spare1)
		for pair := 1; pair < count/2; pair++ {
			k.op("VPBROADCASTD", r.record(trailerSums+4*pair), spare0)
			k.op("VPMADDWD", pair, spare0, spare0)
			k.op("VPADDD", spare0, spare1, spare1)
		}
		k.op("VCVTDQ2PS", spare1, spare1)
	})
}

func (k kernel) finishSuperblock(mins func(row)) {
	if k.transposesSums() {
		row{kernel: k, sum: sum0}.addScaled(sum3, trailerScale, mins)
		k.Emit("ADDQ $%d, DI", k.input.trailerBytes())
		return
	}
	k.eachRow(1, k.input.trailerBytes(), func(r []row) { r[0].addScaled(r[0].integerSums(), trailerScale, mins) })
}
