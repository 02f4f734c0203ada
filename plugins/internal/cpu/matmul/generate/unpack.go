package main

import "fmt"

// stored is the operand for the bytes at an offset in a column's block.
func stored(column, offset int) string {
	return fmt.Sprintf("%d(%s)%s", offset, bases[column/4], []string{"", "(R9*1)", "(R9*2)", "(R10*1)"}[column%4])
}

// insert puts 16 bytes into a part of a register.
func (k kernel) insert(dst, part int, src any) {
	if k.Wide() {
		k.op("VINSERTI32X4", immediate(part), src, dst, dst)
	} else {
		k.op("VINSERTI128", immediate(part), src, dst, dst)
	}
}

// load reads 16 bytes of each column's block into four registers, of which the first gets columns 0, 4 and so on.
func (k kernel) load(first, offset int) {
	k.reading(func(k kernel) {
		for i := range 4 {
			k.op("VMOVUPS", stored(i, offset), low(first+i))
			for part := 1; part < k.lanes()/4; part++ {
				k.insert(first+i, part, stored(4*part+i, offset))
			}
		}
	})
}

// codes reads 16 bytes of each column's block into four registers, as a pass wants them.
func (k kernel) codes(first, offset int) {
	if k.transposesSums() {
		k.load(first, offset)
	} else {
		k.transpose(first, offset)
	}
}

// transpose reads 16 bytes of each column's block, and gives each of four registers 4 bytes of every column.
func (k kernel) transpose(first, offset int) {
	k.load(sum0, offset)
	a, b, c, d := first, first+1, first+2, first+3
	k.Reuse("TRANSPOSE", func() {
		k.op("VPUNPCKLDQ", sum1, sum0, b)
		k.op("VPUNPCKHDQ", sum1, sum0, d)
		k.op("VPUNPCKLDQ", sum3, sum2, sum0)
		k.op("VPUNPCKHDQ", sum3, sum2, sum1)
		k.op("VPUNPCKLQDQ", sum0, b, a)
		k.op("VPUNPCKHQDQ", sum0, b, b)
		k.op("VPUNPCKLQDQ", sum1, d, c)
		k.op("VPUNPCKHQDQ", sum1, d, d)
	})
}

// gather packs a field of that size from each column's block into the start of a register.
func (k kernel) gather(dst, offset, size int) {
	k.reading(func(k kernel) { k.gatherPanel(dst, offset, size) })
}

func (k kernel) gatherPanel(dst, offset, size int) {
	perPart := 16 / size
	for column := range k.lanes() {
		part, to := column/perPart, spare0
		if part == 0 {
			to = dst
		}
		if column%perPart == 0 {
			k.op("VMOVD", stored(column, offset+min(k.bytes-offset-4, 0)), low(to))
			if over := offset + 4 - k.bytes; over > 0 { // The load stays inside the block, which may end the mapping.
				k.op("VPSRLD", immediate(8*over), low(to), low(to))
			}
		} else {
			k.op("VPINSR"+" BW D"[size:size+1], immediate(column%perPart), stored(column, offset), low(to), low(to))
		}
		if part > 0 && column%perPart == perPart-1 {
			k.insert(dst, part, low(to))
		}
	}
}

// readScale sets blockScale to a half-precision field of each column's block.
func (k kernel) readScale(offset int) {
	k.gather(blockScale, offset, 2)
	k.op("VCVTPH2PS", k.narrow(blockScale), blockScale)
}

// halves widens the two half-precision numbers in each lane of src, which is lost.
func (k kernel) halves(low, high, src int) {
	if k.Wide() {
		k.op("VPMOVDW", src, k.narrow(spare0))
		k.op("VPSRLD", "$16", src, src)
		k.op("VPMOVDW", src, k.narrow(spare1))
	} else {
		k.op("VPSHUFB", k.repeat(0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a), src, spare0)
		k.op("VPERMQ", "$0xd8", spare0, spare0)
		k.op("VEXTRACTI128", "$1", spare0, k.narrow(spare1))
	}
	k.op("VCVTPH2PS", k.narrow(spare0), low)
	k.op("VCVTPH2PS", k.narrow(spare1), high)
}

// nibbles reads 16 bytes that hold a group's first half in their low nibbles, and its second in their high ones.
func (k kernel) nibbles(offset int) {
	k.codes(0, offset)
	k.splitNibbles()
}

// splitNibbles leaves the low nibbles in the first four registers, and moves the high ones to the next four.
func (k kernel) splitNibbles() {
	k.op("VMOVUPS", k.bytewise(15), spare1)
	for i := range 4 {
		k.op("VPSRLW", "$4", i, 4+i)
		k.op("AND", spare1, i, i)
		k.op("AND", spare1, 4+i, 4+i)
	}
}

// none makes a byte of a shuffle zero.
const none = -1

// pick is the operand of a shuffle that fills each lane with those of its own bytes.
func (k kernel) pick(bytes ...int) string {
	var words [4]uint32
	for lane := range words {
		for i, from := range bytes {
			index := uint32(4*lane + from)
			if from == none {
				index = 0x80
			}
			words[lane] |= index << (8 * i)
		}
	}
	return k.repeat(words[:]...)
}

// nibbleTable is the operand that a shuffle looks nibbles up in.
func (k kernel) nibbleTable(entry func(nibble int) int) string {
	var words [4]uint32
	for i := range 16 {
		words[i/4] |= uint32(uint8(entry(i))) << (i % 4 * 8)
	}
	return k.repeat(words[:]...)
}

// lookUp takes the nibbles in the weights' registers through a table.
func (k kernel) lookUp(entry func(nibble int) int) {
	k.op("VMOVUPS", k.nibbleTable(entry), spare0)
	for i := range 8 {
		k.op("VPSHUFB", i, spare0, i)
	}
}

// integerScale turns one signed byte of each lane of a stashed vector into the form that sums are multiplied by.
func (k kernel) integerScale(dst, stash, index int) {
	k.op("VMOVUPS", k.stash(stash), dst)
	if k.vnni() {
		k.op("VPSHUFB", k.pick(none, none, none, index), dst, dst)
		k.op("VPSRAD", "$24", dst, dst)
	} else {
		k.op("VPSHUFB", k.pick(none, index, none, index), dst, dst)
		k.op("VPSRAW", "$8", dst, dst)
	}
}

// moveBits sets dst to the bits of each byte of src under the mask in spare0, shifted left or, if by is negative, right.
func (k kernel) moveBits(dst int, src any, by int) {
	k.op("AND", src, spare0, dst)
	if by > 0 {
		k.op("VPSLLW", immediate(by), dst, dst)
	} else if by < 0 {
		k.op("VPSRLW", immediate(-by), dst, dst)
	}
}
