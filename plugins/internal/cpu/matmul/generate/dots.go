package main

// With AVX-512, one row goes through superblocks in the order in which they are stored. A vector holds 64 weights of one
// block, so nothing is transposed, and the loop is short enough for the processor to see the one stream that it reads.

import (
	"fmt"
	"slices"
)

// dotFormat unpacks a superblock for that kernel.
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
	quarterCodes, packed, shifted, products, halfScales, mins, columnSum = 0, 1, 2, 3, 4, 5, 6

	firstConstant = 7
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

// dotRun leaves the terms of a run in sum0. A loop stashes each block's sums and its scale, and then all are added up together.
func (d dots) dotRun() {
	const scales = 16
	d.Emit("XORL AX, AX\nblock:")
	d.prefetchStream(d.bytes)
	d.sumProducts()
	move := "MOVWLZX"
	if d.input.sums {
		move = "MOVL"
	}
	d.Emit(`
		VMOVUPS Z%d, %s(AX*8)
		%s %d(SI), R11
		MOVQ AX, R12
		SHRQ $1, R12
		MOVL R11, %s(R12*1)`, products, d.stash(0), move, d.dot.scaleAt, d.stash(scales))
	d.Emit("ADDQ $%d, SI\nADDQ $%d, DI", d.bytes, d.dotInput().blockBytes())
	d.wrap()
	d.Emit("ADDL $8, AX\nCMPL AX, $%d\nJB block", 8*d.lanes())

	d.sumEight(0, 0)
	d.sumEight(1, 8)
	d.op("VSHUFI32X4", "$0x88", 1, 0, 2)
	d.op("VSHUFI32X4", "$0xdd", 1, 0, 3)
	d.op("VMOVUPS", d.stash(scales), 0)
	if !d.input.sums {
		d.op("VPADDD", 3, 2, 2)
	}
	d.op("VCVTDQ2PS", 2, 2)
	d.op("VPMOVDW", 0, "Y1")
	d.op("VCVTPH2PS", "Y1", 1)
	d.op("VMULPS", 1, 2, 2)
	if d.input.sums {
		d.op("VPSRLD", "$16", 0, 0)
		d.op("VPMOVDW", 0, "Y1")
		d.op("VCVTPH2PS", "Y1", 1)
		d.op("VCVTDQ2PS", 3, 3)
		d.op("VFNMADD231PS", 1, 3, 2)
	}
	d.op("VMOVUPS", 2, "(BX)")
}

// sumEight adds up each half of eight stashed vectors. The quarters of dst get the low halves of the first four, their high
// halves, and the same for the other four.
func (d dots) sumEight(dst, first int) {
	const spare, other = 5, 6
	fold := func(into, with int, low, high []any) {
		d.op(low[0].(string), append(low[1:], with, into, spare)...)
		d.op(high[0].(string), append(high[1:], with, into, into)...)
		d.op("VPADDD", spare, into, into)
	}
	for i := range 4 {
		d.op("VMOVUPS", d.stash(first+i), dst+i)
		d.op("VMOVUPS", d.stash(first+i+4), other)
		fold(dst+i, other, []any{"VSHUFI32X4", "$0x88"}, []any{"VSHUFI32X4", "$0xdd"})
	}
	fold(dst, dst+1, []any{"VPUNPCKLDQ"}, []any{"VPUNPCKHDQ"})
	fold(dst+2, dst+3, []any{"VPUNPCKLDQ"}, []any{"VPUNPCKHDQ"})
	fold(dst, dst+2, []any{"VPUNPCKLQDQ"}, []any{"VPUNPCKHQDQ"})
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

// sumProducts leaves 16 sums in products. If there are minimums, the last eight are theirs.
func (d dots) sumProducts() {
	d.dot.scales(d)
	if d.input.offset == 0 {
		d.Clear(products, 1)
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

// takeBits moves count bits of each byte of packed to a place in the codes, which begin with the bits at 0.
// From says where they are, for each of the equal parts of the vector.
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
