// Command generate writes the assembly of package deltanet into the current folder.
package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// shape is a tile's rows, and the vectors in each.
type shape struct{ rows, vectors int }

type target struct {
	asm.Target
	// shapes has the best first. The last is one row of 16 numbers, which fits anything.
	shapes []shape
}

func generate() *asm.Package {
	p := asm.NewPackage("deltanet")
	for _, t := range []target{
		{asm.Target{Set: isa.AVX2}, []shape{{4, 2}, {2, 4}, {1, 8}, {2, 2}, {1, 2}}},
		{asm.Target{Set: isa.AVX512}, []shape{{4, 4}, {2, 8}, {1, 8}, {8, 1}, {2, 1}, {1, 1}}},
	} {
		t.File = p.File(fmt.Sprint("kernels", 8*t.Bytes()))
		var tiles strings.Builder
		for _, s := range t.shapes {
			fmt.Fprintf(&tiles, "{%d, %d, %s},\n", s.rows, s.vectors*t.Bytes()/4, t.tile(s))
		}
		p.Go("var kernels%s = kernels{\ntiles: []tile{\n%s},\naddProducts: %s,\nprefetch: %s,\n}\n",
			t.Suffix(), tiles.String(), t.addProducts(), t.prefetch())
	}
	return p
}

// tile keeps its sums in the first registers, then a row of b, and then one number of a.
func (t target) tile(s shape) string {
	loaded := s.rows * s.vectors
	number := t.V(loaded)
	if s.rows > 1 {
		number = t.V(loaded + s.vectors)
	}
	eachSum := func(pointer string, do func(memory, sum string)) {
		for r := range s.rows {
			for v := range s.vectors {
				do(fmt.Sprintf("%d(%s)", v*t.Bytes(), pointer), t.V(r*s.vectors+v))
			}
			t.Emit("ADDQ R8, %s", pointer)
		}
	}
	parameters := "dst *float32 DI, src *float32 DX, a *float32 SI, b *float32 BX, depth int CX, width int R8, scale float32 " + number
	return t.Func(fmt.Sprintf("tile%dx%d%s", s.rows, s.vectors, t.Suffix()), parameters, func() {
		t.Emit("SHLQ $2, R8\nLEAQ 0(CX*4), R9\nLEAQ (R9)(R9*2), R10\nLEAQ (SI)(R9*4), R11")
		eachSum("DX", func(memory, sum string) { t.Emit("VMULPS %s, %s, %s", memory, number, sum) })
		t.Emit("next:")
		b := make([]string, s.vectors)
		for v := range b {
			if b[v] = fmt.Sprintf("%d(BX)", v*t.Bytes()); s.rows > 1 {
				t.Emit("VMOVUPS %s, %s", b[v], t.V(loaded+v))
				b[v] = t.V(loaded + v)
			}
			// Two rows are a decoded token, whose state comes from memory.
			if s.rows == 2 && v*t.Bytes()%64 == 0 {
				t.Emit("PREFETCHT0 %d(BX)(R8*8)", v*t.Bytes())
			}
		}
		for r := range s.rows {
			t.Emit("VBROADCASTSS (%s)%s, %s", []string{"SI", "R11"}[r/4], []string{"", "(R9*1)", "(R9*2)", "(R10*1)"}[r%4], number)
			for v := range b {
				t.Emit("VFMADD231PS %s, %s, %s", b[v], number, t.V(r*s.vectors+v))
			}
		}
		t.Emit("ADDQ $4, SI\nADDQ $4, R11\nADDQ R8, BX\nDECQ CX\nJNZ next")
		eachSum("DI", func(memory, sum string) { t.Emit("VMOVUPS %s, %s", sum, memory) })
	})
}

func (t target) addProducts() string {
	return t.Func("addProducts"+t.Suffix(), "dst *float32 DI, a *float32 SI, b *float32 BX, n int CX", func() {
		t.Emit(`
			XORL AX, AX
		next:
			VMOVUPS (DI)(AX*4), %[1]s
			VMOVUPS (SI)(AX*4), %[2]s
			VFMADD231PS (BX)(AX*4), %[2]s, %[1]s
			VMOVUPS %[1]s, (DI)(AX*4)
			ADDQ $%[3]d, AX
			CMPQ AX, CX
			JB next`, t.V(0), t.V(1), t.Bytes()/4)
	})
}

func (t target) prefetch() string {
	return t.Func("prefetch"+t.Suffix(), "x *float32 SI, n int CX", func() {
		t.Emit("next:\nPREFETCHT1 (SI)\nADDQ $64, SI\nSUBQ $16, CX\nJG next")
	})
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
