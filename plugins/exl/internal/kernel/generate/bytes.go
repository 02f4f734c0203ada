package main

import (
	"fmt"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// The byte kernels round weights and inputs to 8 bits, which doubles the products in an instruction. They read the same
// tiles as the others. A step is two neighbouring rows of a tile, and then the same two of the tile below.
const (
	// maxByteRate is 4 bits. The rounding adds a twentieth to the KL divergence there, and a 6-bit head in bytes would add a fifth more.
	maxByteRate = 8
	byteRows    = 8
	byteStride  = inputStride / 2
)

// fewRows leave registers for a deeper pipeline.
const fewRows = 2

// byteSum is the register of a row's sums for the left or the right half of a panel's tiles.
func (t target) byteSum(row, half int) string { return t.V(31 - 2*row - half) }

// byteRoutines writes the kernels for every codebook and low rate, and returns their table.
func (t target) byteRoutines() string {
	t.byteUseMacros()
	multiply := t.multiplyBytes()
	var table strings.Builder
	for _, codebook := range exl3.Codebooks {
		for _, rate := range codebook.Rates() {
			if rate > maxByteRate {
				continue
			}
			name := fmt.Sprintf("%sRate%d", macroName(codebook), rate)
			begin := t.byteRingMacros(name, codebook, rate)
			var fused []string
			for rows := 1; rows <= byteRows; rows++ {
				ring := name + "Many"
				if rows <= fewRows {
					ring = name + "Few"
				}
				fused = append(fused, t.Func(fmt.Sprint("fuse", rows, name, "Bytes"), multiplierParameters, func() {
					t.Reuse("Begin", begin)
					t.Emit("Fuse%d(%s(Add%[1]dLeft, Add%[1]dRight))", rows, ring)
				}))
			}
			expand := t.Func("expand"+name+"Bytes", expanderParameters, func() {
				t.Reuse("Begin", begin)
				t.Emit(`
					tiles:
					%sFew(StoreLeft, StoreRight)
					ADDQ $%d, DI
					SUBQ $%d, CX
					JNZ tiles`, name, exl3.Side*t.Bytes(), exl3.Side/2)
			})
			fmt.Fprintf(&table, "{%d, %d}: {[]multiplier{%s}, %s, %s},\n", codebook, rate, strings.Join(fused, ", "), expand, multiply)
		}
	}
	return fmt.Sprintf("byteProducts{\ntrellis: map[coding]routines{\n%s},\nload: %s,\nfinish: %s,\n}", &table, t.loadBytes(), t.finishBytes())
}

// byteRingMacros defines those that decode an eighth of each ring, and pass the weights to a side's macro.
// It returns what loads their constants.
func (t target) byteRingMacros(name string, codebook exl3.Codebook, rate exl3.Rate) (begin func()) {
	d := byteDecoder{target: t, codebook: codebook}
	d.ring(rate)
	for _, room := range []struct {
		name string
		rows int
	}{{"Few", fewRows}, {"Many", byteRows}} {
		var vectors []string
		for i := len(d.constants); i < 32-2*room.rows; i++ {
			vectors = append(vectors, t.V(i))
		}
		t.Macro(name+room.name+"(Left, Right)", func() { t.Emit("%sADDQ $%d, SI", d.schedule(vectors), int(rate)*t.Bytes()) })
	}
	return func() {
		t.Emit("MOVQ $0x5555555555555555, AX\nKMOVQ AX, %s\nKNOTQ %[1]s, %s", evenBytes, oddBytes)
		for i, table := range d.constants {
			t.Emit("VMOVUPS %s, %s", table, t.V(i))
		}
	}
}

var sides = [2]string{"Left", "Right"}

func (t target) byteUseMacros() {
	for half, side := range sides {
		t.Macro("Store"+side+"(step, weights)", func() { t.Emit("VMOVUPS weights, ((2*step+%d)*%d)(DI)", half, t.Bytes()) })
		for rows := 1; rows <= byteRows; rows++ {
			t.Macro(fmt.Sprintf("Add%d%s(step, weights)", rows, side), func() {
				for row := range rows {
					t.Emit("VPDPBUSD.BCST (%d+4*step)(BX), weights, %s", row*byteStride, t.byteSum(row, half))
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
			t.Clear(32-2*rows, 2*rows)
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
		t.Emit("VBROADCASTSS %d(DX), Z15", row*scalesStride)
		for half := range 2 {
			t.Emit(`
				VCVTDQ2PS %s, %[1]s
				VFMADD213PS %s, Z15, %[1]s
				VMOVUPS %[1]s, %[2]s`, t.byteSum(row, half), t.sumsAt(row, half))
		}
	}
	t.Emit("ADDQ $4, DX")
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
			block%d:
			LEAQ %d(BX), CX`, rows, exl3.Block)
		t.Clear(32-2*rows, 2*rows)
		t.Emit("PCALIGN $32\nsteps%d:", rows)
		for step := range unrolled {
			t.Emit("VMOVUPS %d(AX), Z0\nVMOVUPS %d(AX), Z1", 2*step*t.Bytes(), (2*step+1)*t.Bytes())
			for row := range rows {
				t.Emit(`
					VPBROADCASTD %d(BX), Z2
					VPDPBUSD Z2, Z0, %s
					VPDPBUSD Z2, Z1, %s`, row*byteStride+4*step, t.byteSum(row, 0), t.byteSum(row, 1))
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
