package main

// This file has the types whose blocks are one group.

var (
	q4_0 = format{"Q4_0", 32, 18, input{block: 32, offset: 8}, true, func(k kernel) {
		k.readScale(0)
		k.nibbles(2)
		k.multiplyCentered()
	}, nil}
	q4_1 = format{"Q4_1", 32, 20, input{block: 32, sums: true}, true, func(k kernel) {
		k.nibbles(4)
		k.multiplyWithMin(k.wholeGroup(4, nil))
	}, nil}
	q5_0 = format{"Q5_0", 32, 22, input{block: 32, offset: 16}, false, func(k kernel) {
		k.readScale(0)
		k.fiveBits(2)
		k.multiplyCentered()
	}, nil}
	q5_1 = format{"Q5_1", 32, 24, input{block: 32, sums: true}, false, func(k kernel) {
		k.fiveBits(4)
		k.multiplyWithMin(k.wholeGroup(5, nil))
	}, nil}
	q8_0 = format{"Q8_0", 32, 34, input{block: 32, offset: 128}, false, func(k kernel) {
		k.readScale(0)
		k.multiplyBytes(2)
	}, nil}
	mxfp4 = format{"MXFP4", 32, 17, input{block: 32, offset: 12}, true, func(k kernel) {
		k.exponent()
		k.nibbles(1)
		k.lookUp(func(code int) int { return 12 + (1-code/8*2)*[]int{0, 1, 2, 3, 4, 6, 8, 12}[code%8] })
		k.multiplyCentered()
	}, nil}
)

func (k kernel) onlyGroup(mins func(row), parts ...part) pass {
	return pass{parts: parts, first: true, finish: func(r row) { r.addScaled(r.sum, k.input.scaleAt(), mins) }}
}

// multiplyCentered is for codes whose offset is in their middle. Without VNNI they have 5 bits at most.
func (k kernel) multiplyCentered() {
	k.multiply(k.onlyGroup(nil, part{count: 8, correction: correctionAt}))
}

// wholeGroup is the parts of codes that have no offset. Sixteen products of 31 × 127 do not fit in 16 bits.
func (k kernel) wholeGroup(bits int, scale any) []part {
	if bits == 4 || k.vnni() {
		return []part{{count: 8, scale: scale}}
	}
	return []part{{count: 4, scale: scale}, {first: 4, step: 4, count: 4, scale: scale}}
}

func (k kernel) multiplyWithMin(parts []part) {
	k.gather(scale0, 0, 4)
	k.halves(blockScale, minScale, scale0)
	k.multiply(k.onlyGroup(func(r row) { r.fill(spare1, sumAt) }, parts...))
}

// fiveBits reads four bytes of top bits, and then the nibbles.
func (k kernel) fiveBits(offset int) {
	k.nibbles(offset + 4)
	k.gather(sum2, offset, 4)
	k.op("VMOVUPS", k.bytewise(1), spare1)
	for step := range 8 {
		if step%2 == 0 {
			k.op("VPSHUFB", k.pick(step/2, step/2, step/2, step/2), sum2, sum0)
		}
		k.op("AND", k.repeat(0x08040201<<(step%2*4)), sum0, sum1)
		k.op("VPMINUB", spare1, sum1, sum1)
		k.op("VPSLLW", "$4", sum1, sum1)
		k.op("OR", sum1, step, step)
	}
}

// exponent sets blockScale to 2^(e − 128), which for an e below 2 is subnormal.
func (k kernel) exponent() {
	k.gather(sum0, 0, 1)
	k.op("VPMOVZXBD", low(sum0), sum0)
	k.op("VPMINUD", k.repeat(1), sum0, sum1)
	k.op("VPADDD", k.repeat(1), sum1, sum1)
	k.op("VPSLLD", "$21", sum1, sum1)
	k.op("VPSUBD", k.repeat(1), sum0, sum0)
	k.op("VPSLLD", "$23", sum0, sum0)
	k.op("VPMAXSD", sum1, sum0, blockScale)
}

// multiplyBytes is for signed bytes. On AVX2 two such products would overflow, so the low and the high nibbles are
// multiplied apart, half a group at a time.
func (k kernel) multiplyBytes(offset int) {
	unsigned := func(first, offset int) {
		k.transpose(first, offset)
		for r := first; r < first+4; r++ {
			k.op("XOR", k.bytewise(0x80), r, r)
		}
	}
	if unsigned(0, offset); k.vnni() {
		unsigned(4, offset+16)
		k.multiplyCentered()
		return
	}
	sixteen, group := k.repeat(0x00100010), k.stash(0)
	k.splitNibbles()
	k.Emit("MOVQ DI, %s", group)
	k.multiply(pass{first: true, parts: []part{{count: 4}, {first: 4, count: 4, scale: sixteen, correction: correctionAt}}})
	k.Emit("MOVQ %s, DI", group)
	unsigned(0, offset+16)
	k.splitNibbles()
	second := k.onlyGroup(nil, part{step: 4, count: 4}, part{first: 4, step: 4, count: 4, scale: sixteen})
	second.first = false
	k.multiply(second)
}
