package main

import (
	"fmt"
	"math"
	"strings"
)

// element is a way to store numbers. A panel's are read some steps at a time, which take size bytes for each column.
type element struct {
	name        string
	steps, size int
	// load puts half of the panel's weights for a step, from SI, into that register. It may use 2, 3, and 12 to 15.
	load func(t target, step, half int)
}

// floats takes the instructions that load the operand %[1]s into the register %[2]s.
func floats(name string, size int, widen string) element {
	return element{name, 2, 2 * size, func(t target, step, half int) {
		t.Emit(widen, fmt.Sprintf("%d(SI)", (2*step+half)*t.Bytes()/4*size), t.V(half))
	}}
}

var elements = []element{
	floats("BF16", 2, "VPMOVZXWD %[1]s, %[2]s\nVPSLLD $16, %[2]s, %[2]s"),
	floats("F16", 2, "VCVTPH2PS %[1]s, %[2]s"),
	floats("F32", 4, "VMOVUPS %[1]s, %[2]s"),
	{"MXFP4", 32, 17, target.loadMXFP4},
}

// loadMXFP4 reads blocks as kernel.packMXFP4 lays them out.
func (t target) loadMXFP4(step, half int) {
	weights, spare, levels, codes, scales := t.V(half), t.V(2), t.V(3), t.V(12+half), t.V(14+half)
	if step == 0 {
		table := make([]uint32, t.Bytes()/4)
		for code := range table {
			table[code] = math.Float32bits([]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}[code%8]) | uint32(code/8)<<31
			if !t.Wide() {
				table[code] ^= uint32(code) << 28
			}
		}
		t.Emit("VMOVUPS %s, %s", t.Table(table...), levels)
		t.Emit("VPMOVZXBD %d(SI), %s\nVPSLLD $23, %[2]s, %[2]s", 8*t.Bytes()+half*t.Bytes()/4, scales)
	}
	if step%8 == 0 {
		t.Emit("VMOVUPS %d(SI), %s", (step/4+half)*t.Bytes(), codes)
	} else {
		t.Emit("VPSRLD $4, %s, %[1]s", codes)
	}
	t.Emit("VPERMPS %s, %s, %s", levels, codes, weights)
	if !t.Wide() {
		// The lookup has no room for the sign. The code's other bits come with it, and the table has made up for them.
		t.Emit("VPSLLD $28, %s, %s\nVPXOR %[2]s, %s, %[3]s", codes, spare, weights)
	}
	t.Emit("VMULPS %s, %s, %[2]s", scales, weights)
}

// stored is the size of a panel's steps that are read together.
func (t target) stored(e element) int { return t.Bytes() / 2 * e.size }

// plainRoutines writes the kernels for unquantized weights, and returns their table.
func (t target) plainRoutines(multiply string) string {
	var table strings.Builder
	for _, e := range elements {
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
		t.prefetch(t.stored(e))
		for step := range e.steps {
			e.load(t, step, 0)
			e.load(t, step, 1)
			for row := range rows {
				t.Emit("VBROADCASTSS %d(BX), %s", row*inputStride+4*step, t.V(2))
				for half := range 2 {
					t.Emit("VFMADD231PS %s, %s, %s", t.V(half), t.V(2), t.V(firstSum+2*(step%2*rows+row)+half))
				}
			}
		}
		t.Emit(`
			ADDQ $%d, SI
			ADDQ $%d, BX
			CMPQ BX, R12
			JB steps`, t.stored(e), 4*e.steps)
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
		t.prefetch(t.stored(e))
		for i := range 2 * e.steps {
			e.load(t, i/2, i%2)
			t.Emit("VMOVUPS %s, %d(DI)", t.V(i%2), i*t.Bytes())
		}
		t.Emit(`
			ADDQ $%d, SI
			ADDQ $%d, DI
			SUBQ $%d, CX
			JNZ steps`, t.stored(e), 2*e.steps*t.Bytes(), e.steps)
	})
}
