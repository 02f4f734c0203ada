package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// The trellis kernels read tiles as kernel.packTiles lays them out. Their registers are two words of the
// rings, a value and two spares, the sums of two rows, and a codebook's constants.
const (
	valueRegister = 2
	firstRowSum   = 5
	firstConstant = 9
)

// trellisRoutines writes the kernels for every codebook and rate, and returns their table.
func (t target) trellisRoutines(multiply string) string {
	t.useMacros()
	for _, rate := range exl3.Mul1.Rates() {
		t.ringMacro(rate)
	}
	var table strings.Builder
	for _, codebook := range exl3.Codebooks {
		t.codebookMacros(codebook)
		for _, rate := range codebook.Rates() {
			name := fmt.Sprintf("%sRate%d%s", macroName(codebook), rate, t.Suffix())
			var fused []string
			for rows := 1; rows <= fusedRows; rows++ {
				fused = append(fused, t.fusedTrellis(fmt.Sprint("fuse", rows, name), codebook, rate, rows))
			}
			fmt.Fprintf(&table, "{%d, %d}: {[]multiplier{%s}, %s, %s},\n",
				codebook, rate, strings.Join(fused, ", "), t.expandTrellis("expand"+name, codebook, rate), multiply)
		}
	}
	return "map[coding]routines{\n" + table.String() + "}"
}

func macroName(codebook exl3.Codebook) string {
	return [...]string{"ThreeInst", "MCG", "Mul1"}[codebook]
}

// walkRing goes along an eighth of each ring, 32 positions, with its words in the first two registers.
// A position's state ends in the later word, before that many unread bits.
func (t target) walkRing(rate exl3.Rate, visit func(position int, earlier, later string, unread int)) {
	t.Emit("VMOVUPS %s, %s", t.rotation(), t.V(0))
	t.Emit("VPERMD %d(SI), %s, %s", (int(rate)-1)*t.Bytes(), t.V(0), t.V(1))
	words := 0
	for position := range 32 {
		if rate.End(position) > 16*words {
			if words*t.Bytes()%64 == 0 {
				t.Emit("PREFETCHT0 %d(SI)", ahead+words*t.Bytes())
			}
			t.Emit("VMOVUPS %d(SI), %s", words*t.Bytes(), t.V(words%2))
			words++
		}
		visit(position, t.V(words%2), t.V((words+1)%2), 16*words-rate.End(position))
	}
	t.Emit("ADDQ $%d, SI", int(rate)*t.Bytes())
}

// rotation brings each lane the word of the lane before, whose eighth its own continues.
func (t target) rotation() string {
	return t.Table([]uint32{7, 0, 1, 2, 3, 4, 5, 6, 15, 8, 9, 10, 11, 12, 13, 14}[:t.Bytes()/4]...)
}

// ringMacro passes each state to VALUE, and each value to USE.
func (t target) ringMacro(rate exl3.Rate) {
	t.Macro(fmt.Sprintf("Ring%d(VALUE, USE)", rate), func() {
		t.walkRing(rate, func(position int, earlier, state string, unread int) {
			join := ""
			if unread > 0 {
				join, state = fmt.Sprintf("Join(%s, %d, %s, %d); ", earlier, 16-unread, state, unread), t.V(valueRegister)
			}
			row, column := exl3.Place(position)
			half := column / 8
			t.Emit("%sVALUE(%s); USE(%d, %d, %s, %s)", join, state, row, half, t.V(firstRowSum+half), t.V(firstRowSum+2+half))
		})
	})
}

// words is a vector of the low 16 bits.
func (t target) words(word uint32) string {
	return t.Table(slices.Repeat([]uint32{word & 0xffff * 0x10001}, t.Bytes()/4)...)
}

func (t target) useMacros() {
	value, spare := t.V(valueRegister), t.V(valueRegister+1)
	t.Macro("Join(earlier, left, later, right)", func() {
		t.Emit(`
			VPSLLW $left, earlier, %s
			VPSRLW $right, later, %s
			%s %[1]s, %[2]s, %[2]s`, spare, value, t.Logic("OR"))
	})
	t.Macro("Store(step, half, sum0, sum1)", func() {
		t.Emit("VMOVUPS %s, ((2*step+half)*%d)(DI)", value, t.Bytes())
	})
	for rows := 1; rows <= fusedRows; rows++ {
		t.Macro(fmt.Sprintf("Add%d(step, half, sum0, sum1)", rows), func() {
			for row := range rows {
				t.Emit("VPBROADCASTD (%d+4*step)(BX), %s", row*inputStride, spare)
				t.addProducts(value, spare, fmt.Sprint("sum", row), spare)
			}
		})
	}
}

// codebookMacros defines one that loads the constants, and one from states to the integers of kernel.integerForms.
func (t target) codebookMacros(codebook exl3.Codebook) {
	low, high, spare := t.V(valueRegister), t.V(valueRegister+1), t.V(valueRegister+2)
	words := t.words
	var tables []string
	constant := func(table string) string {
		tables = append(tables, table)
		return t.V(firstConstant + len(tables) - 1)
	}
	t.Macro(macroName(codebook)+"(state)", func() {
		t.Emit(`
			VPMULLW %s, state, %s
			VPMULHUW %s, state, %s
			VPMULLW %[3]s, state, %[5]s
			VPADDW %[2]s, %[4]s, %[4]s`,
			constant(words(codebook.Multiplier()>>16)), spare, constant(words(codebook.Multiplier())), high, low)
		if codebook == exl3.ThreeInst {
			// An average keeps the carry that a sum drops.
			t.Emit(`
				VPAVGW %s, %s, %s
				VPSRLW $15, %[3]s, %[3]s
				VPADDW %[4]s, %[2]s, %[2]s
				VPADDW %[5]s, %[6]s, %[6]s
				VPADDW %[3]s, %[6]s, %[6]s`,
				words(exl3.ThreeInstAddend-1), low, spare, words(exl3.ThreeInstAddend), words(exl3.ThreeInstAddend>>16), high)
		}
		if codebook == exl3.Mul1 {
			t.Emit("VPMADDUBSW %s, %s, %[2]s\nVPMADDUBSW %[1]s, %[3]s, %[3]s", constant(words(0x0101)), low, high)
		} else {
			// Each half is ±(1024 + mantissa)·2^e. With its other bits set, a multiplication moves the sign
			// and e side by side into the high byte, to look up ±2^e, and leaves a low byte that looks up 0.
			powers := slices.Repeat([]uint32{0x10084020, 0xf0f8c0e0, 0, 0}, t.Bytes()/16)
			others, gather, lookup := constant(words(0x73ff)), constant(words(0x4800)), constant(t.Table(powers...))
			mantissa, flip := constant(words(0x03ff)), constant(words(0x0760))
			for _, half := range []string{low, high} {
				t.Emit("%s %s, %s, %s", t.Logic("OR"), others, half, spare)
				t.Emit("VPMULHUW %s, %s, %[2]s\nVPSHUFB %[2]s, %[3]s, %[2]s", gather, spare, lookup)
				if t.Wide() {
					t.Emit("VPTERNLOGD $0x6a, %s, %s, %s", flip, mantissa, half)
				} else {
					t.Emit("VPAND %s, %s, %[2]s\nVPXOR %[3]s, %[2]s, %[2]s", mantissa, half, flip)
				}
				t.Emit("VPMULHRSW %s, %s, %[2]s", spare, half)
			}
		}
		t.Emit("VPADDW %s, %s, %[2]s", high, low)
	})
	t.Macro("Begin"+macroName(codebook), func() {
		for i, table := range tables {
			t.Emit("VMOVUPS %s, %s", table, t.V(firstConstant+i))
		}
	})
}

// fusedTrellis multiplies count panels by that many rows, and stores no weight.
func (t target) fusedTrellis(name string, codebook exl3.Codebook, rate exl3.Rate, rows int) string {
	return t.Func(name, multiplierParameters, func() {
		t.Emit(`
			Begin%s
			LEAQ (R8)(R10*4), R12
			panel:
			MOVQ R8, BX
			MOVQ R9, DX
			block:
			LEAQ %d(BX), CX`, macroName(codebook), 4*blockSteps)
		t.Clear(firstRowSum, 2*rows)
		t.Emit(`
			tiles:
			Ring%d(%s, Add%d)
			ADDQ $%d, BX
			CMPQ BX, CX
			JB tiles`, rate, macroName(codebook), rows, 4*exl3.Side)
		t.addScaledSums(rows, firstRowSum, 0)
		t.Emit(`
			CMPQ BX, R12
			JB block
			ADDQ $%d, DI
			DECQ R11
			JNZ panel`, 2*t.Bytes())
	})
}

func (t target) expandTrellis(name string, codebook exl3.Codebook, rate exl3.Rate) string {
	return t.Func(name, expanderParameters, func() {
		t.Emit(`
			Begin%s
			tiles:
			Ring%d(%[1]s, Store)
			ADDQ $%[3]d, DI
			SUBQ $%d, CX
			JNZ tiles`, macroName(codebook), rate, 2*exl3.Side*t.Bytes(), exl3.Side)
	})
}
