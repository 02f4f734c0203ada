package main

// This file computes a run of superblocks, with a dot product for each. A vector holds 64 weights of one block, so
// nothing is transposed. A short loop handles one block at a time, as Zen 5 reads a tenth slower when that is unrolled.

import (
	"fmt"
	"slices"
)

// dotFormat unpacks one superblock.
type dotFormat struct {
	// scaleAt is the place of the block's scale, which that of its minimums follows.
	scaleAt int
	// scales puts a word for each 16 weights into halfScales. The minimums' words, if there are any, come after them.
	scales func(dots)
	// codes puts a quarter of the block's codes into quarterCodes.
	codes func(d dots, quarter int)
}

// The vector registers. Those from firstConstant on hold constants.
const (
	quarterCodes, packed, shifted, products, halfScales = 0, 1, 2, 3, 4
	firstConstant                                       = 7
)

// dots is the routine that is being written.
type dots struct {
	kernel
	constants *[]string
}

// dotInput has 256 bytes, and then a scale and the sum of each 16.
func (f format) dotInput() input {
	return input{block: 256, sums: true, halves: true, bounded: f.input.bounded}
}

// superblockRuns is the loop over the runs. Its constants are known only once it is written, so it jumps to their loads.
func (k kernel) superblockRuns() {
	d := dots{k, new([]string)}
	k.Emit("JMP constants")
	k.eachRun(func() {
		d.stashBlocks()
		d.storeTerms()
	})
	k.Emit("JMP summed\nconstants:\nMOVL $0xff00, AX\nKMOVW AX, K1")
	for i, table := range *d.constants {
		k.op("VMOVUPS", table, firstConstant+i)
	}
	k.Emit("JMP run\nsummed:")
}

// blockScales is the stash that has a word of scales for each block of the run. Those before it have each one's sums.
const blockScales = 16

func (d dots) stashBlocks() {
	d.Emit("XORL AX, AX\nXORL R12, R12\nblock:")
	d.prefetchStream(d.bytes)
	d.sumProducts()
	move := "MOVWLZX" // The block may end the mapping, two bytes on.
	if d.input.sums {
		move = "MOVL"
	}
	d.op("VMOVUPS", products, d.stash(0).String()+"(AX*1)")
	d.Emit(`
		%s %d(SI), R11
		MOVL R11, %s(R12*4)
		ADDQ $%d, SI
		ADDQ $%d, DI`, move, d.dot.scaleAt, d.stash(blockScales), d.bytes, d.dotInput().blockBytes())
	d.wrap()
	d.Emit("ADDL $%d, AX\nINCL R12\nCMPL R12, $%d\nJB block", d.Bytes(), d.lanes())
}

func (d dots) storeTerms() {
	const scale, minScale, terms, mins = 0, 1, 2, 3
	d.sumEight(0, 0)
	d.sumEight(1, 8)
	d.op("VSHUFI32X4", "$0x88", 1, 0, terms)
	d.op("VSHUFI32X4", "$0xdd", 1, 0, mins)
	if !d.input.sums {
		d.op("VPADDD", mins, terms, terms)
	}
	widen := func(dst int) {
		d.op("VPMOVDW", dst, d.narrow(dst))
		d.op("VCVTPH2PS", d.narrow(dst), dst)
	}
	d.op("VMOVUPS", d.stash(blockScales), scale)
	d.op("VPSRLD", "$16", scale, minScale)
	widen(scale)
	d.op("VCVTDQ2PS", terms, terms)
	d.op("VMULPS", scale, terms, terms)
	if d.input.sums {
		widen(minScale)
		d.op("VCVTDQ2PS", mins, mins)
		d.op("VFNMADD231PS", minScale, mins, terms)
	}
	d.op("VMOVUPS", terms, "(BX)")
}

// sumEight adds up each half of eight stashed vectors. The quarters of dst get the low halves of the first four, their high
// halves, and the same for the other four.
func (d dots) sumEight(dst, first int) {
	const spare, other = 5, 6
	// fold adds two shuffles of the same two vectors.
	fold := func(into, with int, low, high string) {
		operands := d.V(with) + ", " + d.V(into)
		d.Emit("%s %s, %s\n%s %[2]s, %[5]s", low, operands, d.V(spare), high, d.V(into))
		d.op("VPADDD", spare, into, into)
	}
	for i := range 4 {
		d.op("VMOVUPS", d.stash(first+i), dst+i)
		d.op("VMOVUPS", d.stash(first+i+4), other)
		fold(dst+i, other, "VSHUFI32X4 $0x88,", "VSHUFI32X4 $0xdd,")
	}
	fold(dst, dst+1, "VPUNPCKLDQ", "VPUNPCKHDQ")
	fold(dst+2, dst+3, "VPUNPCKLDQ", "VPUNPCKHDQ")
	fold(dst, dst+2, "VPUNPCKLQDQ", "VPUNPCKHQDQ")
}

// held returns the register that holds a table.
func (d dots) held(table string) int {
	if !slices.Contains(*d.constants, table) {
		*d.constants = append(*d.constants, table)
	}
	return firstConstant + slices.Index(*d.constants, table)
}

// words returns the register that holds those 32 words.
func (d dots) words(word func(i int) int) int {
	var pairs []uint32
	for i := 0; i < 32; i += 2 {
		pairs = append(pairs, uint32(word(i)|word(i+1)<<16))
	}
	return d.held(d.Table(pairs...))
}

// sumProducts leaves 16 sums in products. If there are minimums, the last eight, which K1 picks, are theirs.
func (d dots) sumProducts() {
	d.dot.scales(d)
	if d.input.offset == 0 {
		d.clear(products)
	} else {
		d.Emit("VPMADDWD %d(DI), Y%d, Y%d", 256+trailerSums, halfScales, products)
		d.Emit("VPMULLD Y%d, Y%d, Y%[2]d", d.held(d.repeat(uint32(-d.input.offset))), products)
	}
	for quarter := range 4 {
		d.dot.codes(d, quarter)
		d.op("VPMADDUBSW", fmt.Sprintf("%d(DI)", 64*quarter), quarterCodes, quarterCodes)
		d.op("VPERMW", halfScales, d.words(func(i int) int { return 4*quarter + i/8 }), shifted)
		d.op("VPDPWSSD", shifted, quarterCodes, products)
	}
	if d.input.sums {
		d.Emit(`
			VEXTRACTI64X4 $1, Z%d, Y0
			VPADDD Y0, Y%[1]d, Y%[1]d
			VBROADCASTI64X4 %d(DI), Z0
			VPMADDWD Z0, Z%d, K1, Z%[1]d`, products, 256+trailerSums, halfScales)
	}
}

// twice reads 32 bytes into both halves of packed.
func (d dots) twice(offset int) { d.op("VBROADCASTI64X4", stored(0, offset), packed) }

// takeBits moves count bits of each byte of packed to a place in the codes. Those for place 0 come first, and clear the rest.
// From says where the bits are, for each of the equal parts of the vector.
func (d dots) takeBits(count, to int, from ...int) {
	var by []uint32
	for lane := range 16 {
		by = append(by, uint32(to-from[lane*len(from)/16])%32)
	}
	src, mask := packed, d.held(d.bytewise((1<<count-1)<<to))
	if slices.Max(by) > 0 {
		d.op("VPROLVD", d.held(d.Table(by...)), packed, shifted)
		src = shifted
	}
	if to == 0 {
		d.op("AND", mask, src, quarterCodes)
	} else {
		d.op("VPTERNLOGD", "$0xf8", mask, src, quarterCodes) // codes | src & mask
	}
}

// sixBits fills halfScales from 16 bytes. For each word, field says at which of their bits its low four begin, and its top two.
func (d dots) sixBits(offset int, field func(word int) (low, top int)) {
	each := func(of func(low, top int) int) int { return d.words(func(i int) int { return of(field(i)) }) }
	d.op("VBROADCASTI32X4", stored(0, offset), packed)
	d.op("VPSHUFB", each(func(low, top int) int { return top/8<<8 | low/8 }), packed, packed)
	d.op("VPSRLVW", each(func(low, _ int) int { return low % 8 }), packed, shifted)
	d.op("VPSRLVW", each(func(_, top int) int { return top%8 + 4 }), packed, halfScales)
	d.op("AND", d.held(d.repeat(0x00300030)), halfScales, halfScales)
	d.op("VPTERNLOGD", "$0xf8", d.held(d.repeat(0x000f000f)), shifted, halfScales)
}

// centerScales is for scales that are stored around 32.
func (d dots) centerScales() { d.op("VPSUBW", d.held(d.repeat(0x00200020)), halfScales, halfScales) }
