package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// The byte kernels round weights and inputs to 8 bits, which doubles the products in an instruction. They read the same
// tiles as the others. A step is two neighbouring rows of a tile, and then the same two of the tile below.
const (
	// mostByteRate is 4 bits. The rounding adds about 1/40 to the squared error there, and four times that for each bit more.
	mostByteRate = 8
	byteRows     = 8
	byteStride   = inputStride / 2
)

// Z0 and Z1 have words of the rings. K1 marks the odd bytes, and K2 the even ones.
const (
	byteState = "Z2"
	// Each of two positions has the low and the high half of its scrambled state. The weights replace the first.
	firstLow, firstHigh, secondLow, secondHigh = "Z3", "Z4", "Z5", "Z6"
	byteSpare                                  = "Z7"
	firstByteConstant, firstByteSum            = 8, 16
)

// byteRoutines writes the kernels for every codebook and low rate, and returns their table.
func (t target) byteRoutines() string {
	t.byteUseMacros()
	multiply := t.multiplyBytes()
	for _, rate := range exl3.Mul1.Rates() {
		if rate <= mostByteRate {
			t.byteRingMacro(rate)
		}
	}
	var table strings.Builder
	for _, book := range exl3.Codebooks {
		t.byteCodebookMacros(book)
		for _, rate := range book.Rates() {
			if rate > mostByteRate {
				continue
			}
			name := fmt.Sprintf("%sRate%dBytes", macroName(book), rate)
			ring := fmt.Sprintf("Ring%d(Scramble%s, %[2]s, ", rate, macroName(book))
			var fused []string
			for rows := 1; rows <= byteRows; rows++ {
				fused = append(fused, t.Func(fmt.Sprint("fuse", rows, name), multiplierParameters, func() {
					t.Emit("Begin%s\nFuse%d(%sAdd%[2]dLeft, Add%[2]dRight))", macroName(book), rows, ring)
				}))
			}
			expand := t.Func("expand"+name, expanderParameters, func() {
				t.Emit(`
					Begin%s
					tiles:
					%sStoreLeft, StoreRight)
					ADDQ $%d, DI
					SUBQ $%d, CX
					JNZ tiles`, macroName(book), ring, exl3.Side*t.Bytes(), exl3.Side/2)
			})
			fmt.Fprintf(&table, "{%d, %d}: {[]multiplier{%s}, %s, %s},\n", book, rate, strings.Join(fused, ", "), expand, multiply)
		}
	}
	return fmt.Sprintf("byteProducts{\ntrellis: map[coding]routines{\n%s},\nload: %s,\nfinish: %s,\n}", &table, t.loadBytes(), t.finishBytes())
}

var sides = [2]string{"Left", "Right"}

// byteRingMacro walks an eighth of each ring. It passes each state to SCRAMBLE, each two to VALUE, and the weights to a side's macro.
func (t target) byteRingMacro(rate exl3.Rate) {
	t.Macro(fmt.Sprintf("Ring%d(SCRAMBLE, VALUE, UseLeft, UseRight)", rate), func() {
		t.walkRing(rate, func(position int, earlier, state string, unread int) {
			if unread > 0 {
				t.Emit("VPSHRDW $%d, %s, %s, %s", unread, earlier, state, byteState)
				state = byteState
			}
			if position%2 == 0 {
				t.Emit("SCRAMBLE(%s, %s, %s)", state, firstLow, firstHigh)
				return
			}
			row, column := exl3.Place(position)
			t.Emit("SCRAMBLE(%s, %s, %s); VALUE; Use%s(%d)", state, secondLow, secondHigh, sides[column/8], row/2)
		})
	})
}

func (t target) byteUseMacros() {
	for half, side := range sides {
		t.Macro("Store"+side+"(step)", func() { t.Emit("VMOVUPS %s, ((2*step+%d)*%d)(DI)", firstLow, half, t.Bytes()) })
		for rows := 1; rows <= byteRows; rows++ {
			t.Macro(fmt.Sprintf("Add%d%s(step)", rows, side), func() {
				for row := range rows {
					t.Emit("VPDPBUSD.BCST (%d+4*step)(BX), %s, %s", row*byteStride, firstLow, t.V(firstByteSum+2*row+half))
				}
			})
		}
	}
	for rows := 1; rows <= byteRows; rows++ {
		t.Macro(fmt.Sprintf("Fuse%d(RING)", rows), func() {
			t.Emit(`
				LEAQ (R8)(R10*4), R12
				panel:
				MOVQ R8, BX
				MOVQ R9, DX
				block:
				LEAQ %d(BX), CX`, exl3.Block)
			t.Clear(firstByteSum, 2*rows)
			t.Emit(`
				tiles:
				RING
				ADDQ $%d, BX
				CMPQ BX, CX
				JB tiles`, 2*exl3.Side)
			t.addByteSums(rows)
			t.Emit(`
				CMPQ BX, R12
				JB block
				ADDQ $%d, DI
				DECQ R11
				JNZ panel`, 2*t.Bytes())
		})
	}
}

// addByteSums adds a block's sums, times the scales at DX, to those at DI. It leaves their order to finishBytes.
func (t target) addByteSums(rows int) {
	for row := range rows {
		t.Emit("VBROADCASTSS %d(DX), %s", row*scalesStride, byteSpare)
		for half := range 2 {
			t.Emit(`
				VCVTDQ2PS %s, %[1]s
				VFMADD213PS %s, %s, %[1]s
				VMOVUPS %[1]s, %[2]s`, t.V(firstByteSum+2*row+half), t.sumsAt(row, half), byteSpare)
		}
	}
	t.Emit("ADDQ $4, DX")
}

// byteCodebookMacros defines those that load the constants, scramble a state, and make the bytes of kernel.byteForms.
func (t target) byteCodebookMacros(book exl3.Codebook) {
	var tables []string
	constant := func(table string) string {
		if !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
		return t.V(firstByteConstant + slices.Index(tables, table))
	}
	t.Macro("Scramble"+macroName(book)+"(state, low, high)", func() {
		t.Emit(`
			VPMULLW %s, state, %s
			VPMULHUW %s, state, high
			VPMULLW %[3]s, state, low
			VPADDW %[2]s, high, high`, constant(t.words(book.Multiplier()>>16)), byteSpare, constant(t.words(book.Multiplier())))
		if book == exl3.ThreeInst {
			addend := constant(t.words(exl3.ThreeInstAddend))
			t.Emit(`
				VPADDW %s, low, low
				VPCMPUW $1, %[1]s, low, K3
				VPADDW %s, high, high
				VPADDW %s, high, K3, high`, addend, t.words(exl3.ThreeInstAddend>>16), t.words(1))
		}
	})
	t.Macro(macroName(book), func() {
		if book == exl3.Mul1 {
			// An average of averages stands for the sum of four bytes.
			t.Emit(`
				VPAVGB %[2]s, %[1]s, %[1]s
				VPAVGB %[4]s, %[3]s, %[3]s
				VMOVAPS %[1]s, %[2]s
				VPSHUFB %[5]s, %[3]s, K1, %[1]s
				VPSHUFB %[5]s, %[2]s, K2, %[3]s
				VPAVGB %[3]s, %[1]s, %[1]s`, firstLow, firstHigh, secondLow, secondHigh, constant(t.byteTable(func(i int) int { return i%16 ^ 1 })))
			return
		}
		// Each half is a float. Its exponent and the top of its mantissa look up its size, about 128.
		sizes := halfSizes()
		lower, upper := constant(t.byteTable(func(i int) int { return sizes[i] })), constant(t.byteTable(func(i int) int { return sizes[64+i] }))
		index, top := constant(t.byteTable(func(i int) int { return i%8/2*16 + halfDropped })), constant(t.byteTable(func(i int) int { return i%16 | 1 }))
		for _, half := range [][3]string{{firstLow, secondLow, byteSpare}, {firstHigh, secondHigh, firstLow}} {
			t.Emit(`
				VPSRLW $%[4]d, %[1]s, %[3]s
				VPMULTISHIFTQB %[2]s, %[5]s, K1, %[3]s
				VPERMI2B %[7]s, %[6]s, %[3]s
				VPSHUFB %[8]s, %[1]s, K2, %[2]s
				VPMOVB2M %[2]s, K4
				VPSUBB %[3]s, %[9]s, K4, %[3]s`, half[0], half[1], half[2], halfDropped, index, lower, upper, top, constant(t.words(0)))
		}
		t.Emit("VPAVGB %s, %s, %[2]s", byteSpare, firstLow)
	})
	t.Macro("Begin"+macroName(book), func() {
		t.Emit("MOVQ $0x5555555555555555, AX\nKMOVQ AX, K2\nKNOTQ K2, K1")
		for i, table := range tables {
			t.Emit("VMOVUPS %s, %s", table, t.V(firstByteConstant+i))
		}
	})
}

// halfDropped is the number of a half's low bits that the lookup has no room for.
const halfDropped = 5

// halfSizes has 128 plus the size, in 64ths, of the halves of mcg and 3inst that share an index.
func halfSizes() (sizes [128]int) {
	for i := range sizes {
		middle := float16.Frombits(uint16(i<<halfDropped|1<<(halfDropped-1)) ^ 0x3b60)
		sizes[i] = 128 + int(math.RoundToEven(64*float64(middle.Float32())))
	}
	return sizes
}

func (t target) byteTable(at func(i int) int) string {
	table := make([]uint32, t.Bytes()/4)
	for i := range t.Bytes() {
		table[i/4] |= uint32(at(i)) << (i % 4 * 8)
	}
	return t.Table(table...)
}

// multiplyBytes writes the product of an expanded panel with any number of rows.
func (t target) multiplyBytes() string {
	const unrolled = 4
	return t.multiplyInGroups("multiplyBytes", byteRows, byteStride, func(rows int) {
		t.Emit(`
			MOVQ SI, AX
			MOVQ R8, BX
			MOVQ R9, DX
			LEAQ (R8)(R10*4), R12
			LEAQ %d(R8), R13
			block%d:
			LEAQ %d(BX), CX`, rows*byteStride, rows, exl3.Block)
		t.Clear(firstByteSum, 2*rows)
		// The next group's inputs are in a farther cache.
		t.Emit("PCALIGN $32\nsteps%d:\nPREFETCHT0 (R13)\nPREFETCHT0 64(R13)\nADDQ $128, R13", rows)
		for step := range unrolled {
			t.Emit("VMOVUPS %d(AX), Z0\nVMOVUPS %d(AX), Z1", 2*step*t.Bytes(), (2*step+1)*t.Bytes())
			for row := range rows {
				t.Emit(`
					VPBROADCASTD %d(BX), Z2
					VPDPBUSD Z2, Z0, %s
					VPDPBUSD Z2, Z1, %s`, row*byteStride+4*step, t.V(firstByteSum+2*row), t.V(firstByteSum+2*row+1))
			}
		}
		t.Emit(`
			ADDQ $%d, AX
			ADDQ $%d, BX
			CMPQ BX, CX
			JB steps%d`, unrolled*2*t.Bytes(), unrolled*4, rows)
		t.addByteSums(rows)
		t.Emit("CMPQ BX, R12\nJB block%d", rows)
	})
}
