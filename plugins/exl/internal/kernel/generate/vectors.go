package main

import (
	"math"
	"strings"
)

// vectorRoutines writes the fields of kernel.vectors. Their n is a positive multiple of 8.
func vectorRoutines(t target) string {
	var table strings.Builder
	add := func(field, parameters string, body func(), results ...string) {
		table.WriteString(field + ": " + t.Func(field+"AVX2", parameters, body, results...) + ",\n")
	}
	add("multiply", "dst *float32 DI, a *float32 SI, b *float32 BX, n int CX, factor float32 Y15", func() {
		t.eachVector(func() {
			t.Emit(`
				VMULPS (SI)(AX*4), Y15, Y0
				VMULPS (BX)(AX*4), Y0, Y0
				VMOVUPS Y0, (DI)(AX*4)`)
		})
	})
	add("add", "dst *float32 DI, src *float32 SI, n int CX, factor float32 Y15", func() {
		t.eachVector(func() {
			t.Emit(`
				VMOVUPS (DI)(AX*4), Y0
				VFMADD231PS (SI)(AX*4), Y15, Y0
				VMOVUPS Y0, (DI)(AX*4)`)
		})
	})
	add("scale", "x *float32 DI, n int CX, factor float32 Y15", func() {
		t.eachVector(func() { t.Emit("VMULPS (DI)(AX*4), Y15, Y0\nVMOVUPS Y0, (DI)(AX*4)") })
	})
	add("clamp", "x *float32 DI, n int CX, least float32 Y13, most float32 Y14, addend float32 Y15", func() {
		// In this order, a value that is not a number stays so.
		t.eachVector(func() {
			t.Emit(`
				VMAXPS (DI)(AX*4), Y13, Y0
				VMINPS Y0, Y14, Y0
				VADDPS Y15, Y0, Y0
				VMOVUPS Y0, (DI)(AX*4)`)
		})
	})
	add("cap", "x *float32 DI, n int CX, factor float32 Y14, limit float32 Y15", t.cap)
	add("prefetch", "x *float32 SI, n int CX", func() {
		t.Emit("next:\nPREFETCHT0 (SI)\nADDQ $64, SI\nSUBQ $16, CX\nJG next")
	})
	add("sumSquares", "x *float32 SI, n int CX", func() {
		t.Clear(4, 1)
		t.eachVector(func() { t.Emit("VMOVUPS (SI)(AX*4), Y0\nVFMADD231PS Y0, Y0, Y4") })
		t.reduce("VADDPS")
	}, "sum X4")
	add("gate", "x *float32 DI, up *float32 SI, n int CX, linear float32 Y14, cubic float32 Y15", t.gate)
	add("sigmoidGate", "dst *float32 DI, x *float32 SI, gate *float32 BX, n int CX", t.sigmoidGate)
	add("rotate", "a *float32 DI, b *float32 SI, cosines *float32 BX, sines *float32 DX, n int CX", t.rotate)
	add("hadamard", "x *float32 DI, n int CX", t.hadamard)
	add("quantize", "dst *float32 DI, block *float32 SI, limit float32 Y15", t.quantize, "scale X5", "sum X4")
	return "vectors{\n" + table.String() + "}"
}

func (t target) eachVector(body func()) {
	t.Emit("XORL AX, AX\nnext:")
	body()
	t.Emit("ADDQ $8, AX\nCMPQ AX, CX\nJB next")
}

func (t target) splat(value float64, register string) {
	t.Emit("VBROADCASTSS %s, %s", t.Table(math.Float32bits(float32(value))), register)
}

// reduce joins the lanes of Y4, into all of them.
func (t target) reduce(operation string) {
	for _, swap := range []string{"VPERM2F128 $1, Y4,", "VPSHUFD $0x4e,", "VPSHUFD $0xb1,"} {
		t.Emit("%s Y4, Y0\n%s Y0, Y4, Y4", swap, operation)
	}
}

const exp2Degree = 6

// exp2Terms puts the series of 2^x into Y5 to Y11, and the exponent below which it gives 0 into Y12.
func (t target) exp2Terms() {
	term := 1.0
	for k := range exp2Degree + 1 {
		t.splat(term, t.V(5+k))
		term *= math.Ln2 / float64(k+1)
	}
	t.splat(-60, "Y12")
}

// exp2 sets Y0 to 2^Y0, which must not overflow. It uses Y1 to Y3.
func (t target) exp2() {
	t.Emit(`
		VCMPPS $0x16, Y12, Y0, Y3
		VCVTPS2DQ Y0, Y2
		VCVTDQ2PS Y2, Y1
		VSUBPS Y1, Y0, Y1
		VMOVAPS %s, Y0`, t.V(5+exp2Degree))
	for k := exp2Degree - 1; k >= 0; k-- {
		t.Emit("VFMADD213PS %s, Y1, Y0", t.V(5+k))
	}
	t.Emit(`
		VPSLLD $23, Y2, Y2
		VPADDD Y2, Y0, Y0
		VANDPS Y3, Y0, Y0`)
}

// gate sets x to x·up / (1 + 2^(linear·x + cubic·x³)).
func (t target) gate() {
	t.exp2Terms()
	t.splat(60, "Y13")
	t.eachVector(func() {
		t.Emit(`
			VMOVUPS (DI)(AX*4), Y4
			VMULPS Y4, Y4, Y0
			VFMADD213PS Y14, Y15, Y0
			VMULPS Y4, Y0, Y0
			VMINPS Y13, Y0, Y0`)
		t.exp2()
		t.Emit(`
			VADDPS Y5, Y0, Y0
			VMULPS (SI)(AX*4), Y4, Y4
			VDIVPS Y0, Y4, Y0
			VMOVUPS Y0, (DI)(AX*4)`)
	})
}

// cap sets x to limit · (1 − e) / (1 + e), where e is 2^(factor·x).
func (t target) cap() {
	t.exp2Terms()
	t.splat(60, "Y13")
	t.eachVector(func() {
		t.Emit("VMULPS (DI)(AX*4), Y14, Y4\nVMINPS Y13, Y4, Y0")
		t.exp2()
		// The last mask keeps a value that is not a number.
		t.Emit(`
			VSUBPS Y0, Y5, Y1
			VADDPS Y0, Y5, Y0
			VDIVPS Y0, Y1, Y0
			VMULPS Y15, Y0, Y0
			VCMPPS $3, Y4, Y4, Y4
			VORPS Y4, Y0, Y0
			VMOVUPS Y0, (DI)(AX*4)`)
	})
}

// hadamard transforms each 64 values in registers, and then joins the two halves of each block.
func (t target) hadamard() {
	const plus, minus = 0x3f800000, 0xbf800000
	within := []struct{ swap, signs string }{
		{"VPSHUFD $0xb1,", t.Table(plus, minus, plus, minus, plus, minus, plus, minus)},
		{"VPSHUFD $0x4e,", t.Table(plus, plus, minus, minus, plus, plus, minus, minus)},
		{"VPERM2F128 $1, %[1]s,", t.Table(plus, plus, plus, plus, minus, minus, minus, minus)},
	}
	for i, stage := range within {
		t.Emit("VMOVUPS %s, %s", stage.signs, t.V(13+i))
	}
	t.Emit("block:")
	for half := range 2 {
		held, spare := []int{0, 1, 2, 3, 4, 5, 6, 7}, 8
		for i := range held {
			t.Emit("VMOVUPS %d(DI), %s", 256*half+32*i, t.V(i))
			for s, stage := range within {
				t.Emit(stage.swap+" %[1]s, Y8\nVFMADD213PS Y8, %[2]s, %[1]s", t.V(i), t.V(13+s))
			}
		}
		for stride := 1; stride < len(held); stride *= 2 {
			for i := range held {
				if i&stride == 0 {
					t.Emit("VSUBPS %s, %s, %s\nVADDPS %[1]s, %[2]s, %[2]s", t.V(held[i+stride]), t.V(held[i]), t.V(spare))
					held[i+stride], spare = spare, held[i+stride]
				}
			}
		}
		for i, register := range held {
			if half == 0 {
				t.Emit("VMOVUPS %s, %d(DI)", t.V(register), 32*i)
				continue
			}
			t.Emit(`
				VMOVUPS %d(DI), Y9
				VADDPS %s, Y9, Y10
				VSUBPS %[2]s, Y9, Y9
				VMOVUPS Y10, %[1]d(DI)
				VMOVUPS Y9, %[3]d(DI)`, 32*i, t.V(register), 256+32*i)
		}
	}
	t.Emit("ADDQ $512, DI\nSUBQ $128, CX\nJNZ block")
}

// quantize scales a block to 16-bit integers within the limit, and pairs each with the one a tile below.
func (t target) quantize() {
	t.Emit("VBROADCASTSS %s, Y14", t.Table(math.MaxInt32))
	t.splat(1e-30, "Y4")
	for i := range 16 {
		// As integers, so that a value that is not a number wins, and reaches the output through the scale.
		t.Emit("VANDPS %d(SI), Y14, Y0\nVPMAXSD Y0, Y4, Y4", 32*i)
	}
	t.reduce("VPMAXSD")
	t.Emit("VDIVPS Y15, Y4, Y5\nVDIVPS Y4, Y15, Y15")
	t.Clear(4, 1)
	for i := range 8 {
		upper := i/2*128 + i%2*32
		t.Emit(`
			VMULPS %d(SI), Y15, Y0
			VMULPS %d(SI), Y15, Y1
			VCVTPS2DQ Y0, Y0
			VCVTPS2DQ Y1, Y1
			VPADDD Y0, Y4, Y4
			VPADDD Y1, Y4, Y4
			VPSLLD $16, Y1, Y1
			VPBLENDW $0xaa, Y1, Y0, Y0
			VMOVUPS Y0, %d(DI)`, upper, upper+64, 32*i)
	}
	t.reduce("VPADDD")
	t.Emit("VCVTDQ2PS Y4, Y4")
}
