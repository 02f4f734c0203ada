package main

import (
	"fmt"
	"strings"
)

// element is a way to store numbers.
type element struct {
	name string
	size int
	// widen loads the operand %[1]s into the register %[2]s, as floats.
	widen string
}

var (
	bfloat16  = element{"BF16", 2, "VPMOVZXWD %[1]s, %[2]s\nVPSLLD $16, %[2]s, %[2]s"}
	halfFloat = element{"F16", 2, "VCVTPH2PS %[1]s, %[2]s"}
	float     = element{"F32", 4, "VMOVUPS %[1]s, %[2]s"}
)

// load reads the i-th vector of elements at SI.
func (t target) load(e element, i int, register string) {
	t.Emit(e.widen, fmt.Sprintf("%d(SI)", i*t.stored(e)), register)
}

// stored is the size of the elements that fill a vector.
func (t target) stored(e element) int { return t.Bytes() / 4 * e.size }

// plainRoutines writes the kernels for unquantized weights, and returns their table.
func (t target) plainRoutines(multiply string) string {
	var table strings.Builder
	for _, e := range []element{bfloat16, halfFloat, float} {
		var fused []string
		for rows := 1; rows <= fusedRows; rows++ {
			fused = append(fused, t.fusedPlain(e, rows))
		}
		fmt.Fprintf(&table, "%q: {[]multiplier{%s}, %s, %s},\n", e.name, strings.Join(fused, ", "), t.expandPlain(e), multiply)
	}
	return "map[string]routines{\n" + table.String() + "}"
}

// fusedPlain keeps apart the sums of odd and even steps, so that no addition waits for the last.
func (t target) fusedPlain(e element, rows int) string {
	return t.Func(fmt.Sprint("fuse", rows, e.name, t.Suffix()), multiplierParameters, func() {
		t.Emit("LEAQ (R8)(R10*4), R12\npanel:\nMOVQ R8, BX")
		t.Clear(firstSum, 4*rows)
		t.Emit("steps:")
		t.prefetch(4 * t.stored(e))
		for step := range 2 {
			t.load(e, 2*step, t.V(0))
			t.load(e, 2*step+1, t.V(1))
			for row := range rows {
				t.Emit("VBROADCASTSS %d(BX), %s", row*inputStride+4*step, t.V(2))
				for half := range 2 {
					t.Emit("VFMADD231PS %s, %s, %s", t.V(half), t.V(2), t.V(firstSum+2*(step*rows+row)+half))
				}
			}
		}
		t.Emit(`
			ADDQ $%d, SI
			ADDQ $8, BX
			CMPQ BX, R12
			JB steps`, 4*t.stored(e))
		t.addSums(rows, firstSum)
		t.addSums(rows, firstSum+2*rows)
		t.Emit(`
			ADDQ $%d, DI
			DECQ R11
			JNZ panel`, 2*t.Bytes())
	})
}

func (t target) expandPlain(e element) string {
	return t.Func("expand"+e.name+t.Suffix(), expanderParameters, func() {
		t.Emit("steps:")
		t.prefetch(4 * t.stored(e))
		for i := range 4 {
			t.load(e, i, t.V(0))
			t.Emit("VMOVUPS %s, %d(DI)", t.V(0), i*t.Bytes())
		}
		t.Emit(`
			ADDQ $%d, SI
			ADDQ $%d, DI
			SUBQ $2, CX
			JNZ steps`, 4*t.stored(e), 4*t.Bytes())
	})
}
