package main

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// The transforms on both sides of a byte kernel keep a whole block in registers, from Z0 on.
const blockVectors = exl3.Block / 16

// laneSwaps exchange the lanes that are 1, 2, 4 and 8 apart.
var laneSwaps = []string{"VPSHUFD $0xb1,", "VPSHUFD $0x4e,", "VSHUFI64X2 $0xb1, %[1]s,", "VSHUFI64X2 $0x4e, %[1]s,"}

const firstSigns = 16

func (t target) loadSigns() {
	for stage := range laneSwaps {
		signs := make([]uint32, 16)
		for lane := range signs {
			signs[lane] = math.Float32bits(float32(1 - 2*(lane>>stage&1)))
		}
		t.Emit("VMOVUPS %s, %s", t.Table(signs...), t.V(firstSigns+stage))
	}
}

// transformBlock multiplies by H without its factor, and returns the registers of the result, which are among the first nine.
func (t target) transformBlock() []string {
	held, spare := make([]string, blockVectors), t.V(blockVectors)
	for stage, swap := range laneSwaps {
		for i := range held {
			held[i] = t.V(i)
			t.Emit(swap+" %[1]s, %[2]s\nVFMADD213PS %[2]s, %[3]s, %[1]s", held[i], spare, t.V(firstSigns+stage))
		}
	}
	for stride := 1; stride < len(held); stride *= 2 {
		for i := range held {
			if i&stride == 0 {
				t.Emit("VSUBPS %s, %s, %s\nVADDPS %[1]s, %[2]s, %[2]s", held[i+stride], held[i], spare)
				held[i+stride], spare = spare, held[i+stride]
			}
		}
	}
	return held
}

// joinLanes joins the lanes of a register, into all of them. It uses Z9.
func (t target) joinLanes(operation, register string) {
	for _, swap := range laneSwaps {
		t.Emit(swap+" %[1]s, Z9\n%[2]s Z9, %[1]s, %[1]s", register, operation)
	}
}

// loadBytes writes byteProducts.load.
func (t target) loadBytes() string {
	const magnitude, least, limit, order, total, most, factor, sum = "Z20", "Z21", "Z22", "Z23", "Z15", "Z10", "Z11", "Z12"
	return t.Func("loadBytes", "dst *float32 DI, scales *float32 DX, x *float32 SI, u *float32 BX, blocks int CX, rows int R8", func() {
		t.loadSigns()
		t.Emit("VBROADCASTSS %s, %s", t.Table(math.MaxInt32), magnitude)
		t.splat(1e-30, least)
		t.splat(math.MaxInt8, limit)
		t.Emit("VMOVUPS %s, %s", t.byteTable(func(i int) int { return i%32/4*8 + i%2*4 + i/2%2*64 }), order)
		t.Emit(`
			VPXORD %s, %[1]s, %[1]s
			DECQ R8
			IMUL3Q $%d, R8, R9
			IMUL3Q $%d, R8, R8
			XORL AX, AX
			block:`, total, scalesStride, byteStride)
		for i := range blockVectors {
			t.Emit("VMOVUPS %d(SI), %s\nVMULPS %[1]d(BX), %[2]s, %[2]s", i*t.Bytes(), t.V(i))
		}
		held := t.transformBlock()
		// As integers, so that a value that is not a number wins, and reaches the output through the scale.
		t.Emit("VMOVAPS %s, %s", least, most)
		for _, register := range held {
			t.Emit("VPANDD %s, %s, Z9\nVPMAXSD Z9, %s, %[3]s", magnitude, register, most)
		}
		t.joinLanes("VPMAXSD", most)
		t.Emit(`
			VDIVPS X10, X22, X11
			VDIVPS X22, X10, X10
			VMOVSS X10, (DX)
			VBROADCASTSS X10, %s
			VBROADCASTSS X11, %s
			VPXORD %s, %[3]s, %[3]s`, most, factor, sum)
		for i, register := range held {
			t.Emit("VMULPS %s, %s, %[2]s\nVCVTPS2DQ %[2]s, %[2]s\nVPADDD %[2]s, %s, %[3]s", factor, register, sum)
			if i%2 == 1 {
				t.Emit("VPERMT2B %s, %s, %s\nVMOVUPS Y%s, %d(DI)", register, order, held[i-1], held[i-1][1:], i/2*2*exl3.Side)
			}
		}
		t.Emit(`
			VCVTDQ2PS %s, %[1]s
			VFMADD231PS %[1]s, %s, %s
			ADDQ $%d, SI
			ADDQ $%[4]d, BX
			ADDQ $%d, DI
			ADDQ $4, DX
			INCQ AX
			TESTQ $%d, AX
			JNZ within
			ADDQ R8, DI
			ADDQ R9, DX
			within:
			CMPQ AX, CX
			JB block`, sum, most, total, 4*exl3.Block, exl3.Block, byteStride/exl3.Block-1)
		t.joinLanes("VADDPS", total)
	}, "total X15")
}

// finishBytes writes byteProducts.finish.
func (t target) finishBytes() string {
	return t.Func("finishBytes", "dst *float32 DI, sums *float32 SI, v *float32 BX, addend float32 Z14, factor float32 Z15", func() {
		t.loadSigns()
		for i := 0; i < blockVectors; i += 2 {
			// Each vector of sums has eight columns of both a panel's tiles.
			t.Emit(`
				VADDPS %d(SI), Z14, Z8
				VADDPS %d(SI), Z14, Z9
				VSHUFI64X2 $0x44, Z9, Z8, %s
				VSHUFI64X2 $0xee, Z9, Z8, %s`, i*t.Bytes(), (i+1)*t.Bytes(), t.V(i), t.V(i+1))
		}
		for i, register := range t.transformBlock() {
			t.Emit("VMULPS %d(BX), Z15, Z9\nVMULPS Z9, %s, Z9\nVMOVUPS Z9, %[1]d(DI)", i*t.Bytes(), register)
		}
	})
}
