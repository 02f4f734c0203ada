package main

import "math"

// rotate applies RoPE to each pair from a and b.
func (t target) rotate() {
	t.eachVector(func() {
		t.Emit(`
			VMOVUPS (DI)(AX*4), Y0
			VMOVUPS (SI)(AX*4), Y1
			VMULPS (BX)(AX*4), Y0, Y2
			VMULPS (DX)(AX*4), Y1, Y3
			VMULPS (BX)(AX*4), Y1, Y1
			VMULPS (DX)(AX*4), Y0, Y0
			VSUBPS Y3, Y2, Y2
			VADDPS Y0, Y1, Y1
			VMOVUPS Y2, (DI)(AX*4)
			VMOVUPS Y1, (SI)(AX*4)`)
	})
}

// sigmoidGate sets dst to x / (1 + e^−gate).
func (t target) sigmoidGate() {
	t.exp2Terms()
	t.splat(60, "Y13")
	t.splat(-math.Log2E, "Y14")
	t.eachVector(func() {
		t.Emit("VMULPS (BX)(AX*4), Y14, Y0\nVMINPS Y13, Y0, Y0")
		t.exp2()
		t.Emit(`
			VADDPS Y5, Y0, Y0
			VMOVUPS (SI)(AX*4), Y4
			VDIVPS Y0, Y4, Y0
			VMOVUPS Y0, (DI)(AX*4)`)
	})
}
