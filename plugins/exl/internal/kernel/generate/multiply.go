package main

import "fmt"

// The parameters of kernel.multiplier and kernel.expander.
const (
	multiplierParameters = "sums *float32 DI, weights *byte SI, x *float32 R8, scales *float32 R9, steps int R10, count int R11"
	expanderParameters   = "dst *byte DI, weights *byte SI, steps int CX"
)

// blockSteps is a Hadamard block of inputs, two to a step. Its integer sums just fit in 32 bits.
const blockSteps = 64

// multiply writes the product of an expanded panel with any number of rows, in 16-bit integers or in floats.
func (t target) multiply(integers bool) string {
	name, most, multiplyRows := "multiplyFloats", t.floatRows, t.multiplyFloats
	if integers {
		name, most, multiplyRows = "multiplyIntegers", t.integerRows, t.multiplyIntegers
	}
	return t.multiplyInGroups(name+t.Suffix(), most, inputStride, multiplyRows)
}

// multiplyInGroups takes the most rows at a time, and then the rest. Their inputs are stride bytes apart.
func (t target) multiplyInGroups(name string, most, stride int, multiplyRows func(rows int)) string {
	return t.Func(name, multiplierParameters, func() {
		for rows := most; rows > 0; rows-- {
			t.Emit(`
				rows%d:
				CMPQ R11, $%[1]d
				JB rows%d`, rows, rows-1)
			multiplyRows(rows)
			t.Emit(`
				ADDQ $%d, DI
				ADDQ $%d, R8
				ADDQ $%d, R9
				SUBQ $%d, R11
				JMP rows%[4]d`, rows*sumsStride, rows*stride, rows*scalesStride, rows)
		}
		t.Emit("rows0:")
	})
}

// The multiplications have the weights in registers 0 and 1, an input in 2, and the sums from here on.
const firstSum = 4

func (t target) multiplyIntegers(rows int) {
	t.Emit(`
		MOVQ SI, AX
		MOVQ R8, BX
		MOVQ R9, DX
		LEAQ (R8)(R10*4), R12
		block%d:
		LEAQ %d(BX), CX`, rows, 4*blockSteps)
	t.sumSteps(fmt.Sprint("step", rows), rows, 1, func(half int, sum string) { t.addProducts(t.V(half), t.V(2), sum, t.V(3-half)) })
	t.addScaledSums(rows, firstSum, 0)
	t.Emit("CMPQ BX, R12\nJB block%d", rows)
}

// multiplyFloats sums the even steps and then the odd ones, as fusedPlain does, so that both give a row the same bits.
func (t target) multiplyFloats(rows int) {
	t.Emit("LEAQ (R8)(R10*4), CX")
	for first, label := range []string{"even", "odd"} {
		t.Emit("LEAQ %d(SI), AX\nLEAQ %d(R8), BX", first*2*t.Bytes(), first*4)
		t.sumSteps(fmt.Sprint(label, rows), rows, 2, func(half int, sum string) { t.Emit("VFMADD231PS %s, %s, %s", t.V(half), t.V(2), sum) })
		t.addSums(rows, firstSum)
	}
}

// sumSteps goes through the weights at AX and the inputs from BX to CX, in steps that lie stride apart.
func (t target) sumSteps(label string, rows, stride int, add func(half int, sum string)) {
	const unrolled = 4
	t.Clear(firstSum, 2*rows)
	t.Emit("PCALIGN $32\n%s:", label)
	for step := 0; step < unrolled; step += stride {
		for half := range 2 {
			t.Emit("VMOVUPS %d(AX), %s", (2*step+half)*t.Bytes(), t.V(half))
		}
		for row := range rows {
			t.Emit("VPBROADCASTD %d(BX), %s", row*inputStride+4*step, t.V(2))
			for half := range 2 {
				add(half, t.V(firstSum+2*row+half))
			}
		}
	}
	t.Emit(`
		ADDQ $%d, AX
		ADDQ $%d, BX
		CMPQ BX, CX
		JB %s`, unrolled*2*t.Bytes(), unrolled*4, label)
}

// addProducts adds the products of pairs of 16-bit integers to 32-bit sums.
func (t target) addProducts(a, b, sum, spare string) {
	if t.Wide() {
		t.Emit("VPDPWSSD %s, %s, %s", a, b, sum)
		return
	}
	t.Emit("VPMADDWD %s, %s, %s\nVPADDD %[3]s, %[4]s, %[4]s", a, b, spare, sum)
}

func (t target) sumsAt(row, half int) string {
	return fmt.Sprintf("%d(DI)", row*sumsStride+half*t.Bytes())
}

// addSums adds two vectors of floats for each row to the sums at DI.
func (t target) addSums(rows, first int) {
	for i := range 2 * rows {
		t.Emit("VADDPS %s, %s, %[2]s\nVMOVUPS %[2]s, %[1]s", t.sumsAt(i/2, i%2), t.V(first+i))
	}
}

// addScaledSums does so for a block's integer sums and the scales at DX, with two spare registers.
func (t target) addScaledSums(rows, first, spare int) {
	for row := range rows {
		halves := [2]string{t.V(first + 2*row), t.V(first + 2*row + 1)}
		if t.Wide() {
			// Each register has eight columns of both tiles.
			t.Emit(`
				VSHUFI64X2 $0x44, %s, %s, %s
				VSHUFI64X2 $0xee, %[1]s, %[2]s, %[1]s`, halves[1], halves[0], t.V(spare+1))
			halves[0] = t.V(spare + 1)
		}
		t.Emit("VBROADCASTSS %d(DX), %s", row*scalesStride, t.V(spare))
		for half, sum := range halves {
			t.Emit(`
				VCVTDQ2PS %s, %[1]s
				VFMADD213PS %s, %s, %[1]s
				VMOVUPS %[1]s, %[2]s`, sum, t.sumsAt(row, half), t.V(spare))
		}
	}
	t.Emit("ADDQ $4, DX")
}
