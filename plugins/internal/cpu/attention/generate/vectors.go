package main

import "math"

// terms are those of a polynomial that is within 2e-7 of 2^x from −½ to ½, the highest first.
var terms = []float32{0.00132186725, 0.00967169794, 0.0555089295, 0.24022238, 0.693146856, 1}

// The registers of exp2's constants.
const firstTerm, rounder = 9, 15

func (t target) constant(value float32, register int) {
	t.Emit("VBROADCASTSS %s, %s", t.Table(math.Float32bits(value)), t.V(register))
}

func (t target) exp2Constants() {
	for i, term := range terms {
		t.constant(term, firstTerm+i)
	}
	t.constant(3<<22, rounder) // Adding it leaves a whole number in the low bits.
}

// exp2 sets register 2 to 2^x, for x in register 0. It changes registers 0 and 1.
func (t target) exp2() {
	x, whole, power := t.V(0), t.V(1), t.V(2)
	t.Emit("VADDPS %s, %s, %s\nVSUBPS %[1]s, %[3]s, %[4]s\nVSUBPS %[4]s, %[2]s, %[2]s", t.V(rounder), x, whole, power)
	t.Emit("VMOVAPS %s, %s", t.V(firstTerm), power)
	for i := 1; i < len(terms); i++ {
		t.Emit("VFMADD213PS %s, %s, %s", t.V(firstTerm+i), x, power)
	}
	t.Emit("VPSLLD $23, %s, %[1]s\nVPADDD %[1]s, %[2]s, %[2]s", whole, power)
}

// each16 runs the body for each vector of each 16 floats from SI to CX, with BX at those.
func (t target) each16(label string, body func(vector int)) {
	t.Emit("MOVQ SI, BX\n%s:", label)
	for vector := range 16 / t.lanes() {
		body(vector)
	}
	t.Emit("ADDQ $64, BX\nCMPQ BX, CX\nJB %s", label)
}

// fold leaves the operation on the 16 lanes of registers 4 and 5 in the first lane of X4.
func (t target) fold(operation string) {
	if t.Wide() {
		t.Emit("VEXTRACTF64X4 $1, Z4, Y5")
	}
	t.Emit(`
		%[1]s Y5, Y4, Y4
		VEXTRACTF128 $1, Y4, X5
		%[1]s X5, X4, X4
		VMOVHLPS X4, X4, X5
		%[1]s X5, X4, X4
		VMOVSHDUP X4, X5
		%[1]s X5, X4, X4`, operation)
}

// exponentiate adds the weights in 16 chains, on vectors of either width.
func (t target) exponentiate() string {
	const most, least = 6, 7
	return t.Func("exponentiate"+t.Suffix(), "x *float32 SI, n int CX", func() {
		t.Emit("LEAQ (SI)(CX*4), CX")
		t.constant(-math.MaxFloat32, 4)
		t.constant(-math.MaxFloat32, 5)
		t.each16("greatest", func(v int) { t.Emit("VMAXPS %d(BX), %s, %[2]s", 32*v, t.V(4+v)) })
		t.fold("VMAXPS")
		t.Emit("VROUNDPS $10, X4, X4\nVBROADCASTSS X4, %s", t.V(most))
		t.exp2Constants()
		t.constant(leastExponent, least)
		t.Clear(4, 2)
		t.each16("weights", func(v int) {
			t.Emit("VMOVUPS %d(BX), %s\nVSUBPS %s, %[2]s, %[2]s", 32*v, t.V(0), t.V(most))
			if t.Wide() {
				t.Emit("VCMPPS $0x15, Z%d, Z0, K1", least)
				t.exp2()
				t.Emit("VMOVAPS.Z Z2, K1, Z2")
			} else {
				t.Emit("VCMPPS $0x15, Y%d, Y0, Y3", least)
				t.exp2()
				t.Emit("VANDPS Y3, Y2, Y2")
			}
			t.Emit("VMOVUPS %s, %d(BX)\nVADDPS %[1]s, %[3]s, %[3]s", t.V(2), 32*v, t.V(4+v))
		})
		t.fold("VADDPS")
	}, "most X6", "total X4")
}

func (t target) cap() string {
	const limit, least, most, one = 8, 6, 7, rounder - 1
	return t.Func("cap"+t.Suffix(), "x *float32 SI, n int CX, limit float32 "+t.V(limit), func() {
		t.Emit("LEAQ (SI)(CX*4), CX")
		t.exp2Constants()
		t.constant(-30, least)
		t.constant(30, most)
		t.each16("scores", func(v int) {
			t.Emit("VMAXPS %d(BX), %s, %s\nVMINPS %[3]s, %[4]s, %[3]s", 32*v, t.V(least), t.V(0), t.V(most))
			t.exp2()
			t.Emit("VSUBPS %s, %s, %s\nVADDPS %[1]s, %[2]s, %[2]s\nVDIVPS %[2]s, %[3]s, %[3]s", t.V(one), t.V(2), t.V(0))
			t.Emit("VMULPS %s, %s, %[2]s\nVMOVUPS %[2]s, %d(BX)", t.V(limit), t.V(0), 32*v)
		})
	})
}

func (t target) scale() string {
	return t.Func("scale"+t.Suffix(), "dst *float32 DI, src *float32 SI, n int CX, stride int DX, factor float32 Y2", func() {
		t.Emit("LEAQ (SI)(CX*4), CX")
		t.each16("elements", func(v int) {
			if t.Emit("VMULPS %d(BX), Y2, Y0\nVMOVUPS Y0, %[1]d(DI)", 32*v); v == 1 {
				t.Emit("LEAQ (DI)(DX*4), DI")
			}
		})
	})
}

func (t target) add() string {
	return t.Func("add"+t.Suffix(), "dst *float32 SI, src *float32 DI, n int CX, a float32 Y2, b float32 Y3", func() {
		t.Emit("LEAQ (SI)(CX*4), CX\nSUBQ SI, DI")
		t.each16("elements", func(v int) {
			t.Emit("VMULPS %d(BX), Y2, Y0\nVFMADD231PS %[1]d(BX)(DI*1), Y3, Y0\nVMOVUPS Y0, %[1]d(BX)", 32*v)
		})
	})
}

func (t target) halve() string {
	return t.Func("halve"+t.Suffix(), "dst *uint16 DI, src *float32 SI, n int CX", func() {
		t.constant(65504, 2)
		t.constant(-65504, 3)
		t.Emit(`
			elements:
			VMOVUPS (SI), Y0
			VMINPS Y2, Y0, Y0
			VMAXPS Y3, Y0, Y0
			VCVTPS2PH $0, Y0, (DI)
			ADDQ $32, SI
			ADDQ $16, DI
			SUBQ $8, CX
			JNZ elements`)
	})
}

func (t target) scan() string {
	return t.Func("scan"+t.Suffix(), "set *uint64 DI, mask *uint16 SI, words int CX, seen *[16]uint16 DX", func() {
		t.Emit(`
			SHLQ $1, CX
			VPBROADCASTD %s, Y2
			VMOVDQU (DX), Y3
			half:
			VPCMPEQW (SI), Y2, Y0
			VPCMPEQW 32(SI), Y2, Y1
			VPANDN (SI), Y0, Y4
			VPANDN 32(SI), Y1, Y5
			VPOR Y4, Y5, Y4
			VPOR Y4, Y3, Y3
			VPACKSSWB Y1, Y0, Y0
			VPERMQ $0xd8, Y0, Y0
			VPMOVMSKB Y0, AX
			NOTL AX
			MOVL AX, (DI)
			ADDQ $64, SI
			ADDQ $4, DI
			DECQ CX
			JNZ half
			VMOVDQU Y3, (DX)`, t.Table(0xfc00fc00))
	})
}
