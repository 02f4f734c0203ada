// Command generate writes the assembly of package kernel into the current folder.
package main

import (
	"fmt"
	"log"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// These repeat package kernel's layouts, in bytes.
const (
	inputStride  = 1024
	scalesStride = 16
	sumsStride   = 512
)

const fusedRows = 2

// target is an instruction set, with the most rows that a multiplication takes at once on it.
type target struct {
	asm.Target
	floatRows, integerRows int
}

// ahead is the prefetch distance for weights, in bytes.
const ahead = 2048

// prefetch emits prefetches for size bytes of weights, ahead of SI.
func (t target) prefetch(size int) {
	for line := 0; line < size; line += 64 {
		t.Emit("PREFETCHT0 %d(SI)", ahead+line)
	}
}

func generate() *asm.Package {
	p := asm.NewPackage("kernel")
	for _, t := range []target{
		// Six rows of integers fit too, but on Zen 3 they are a seventh slower than four.
		{Target: asm.Target{Set: isa.AVX2}, floatRows: 6, integerRows: 4},
		{Target: asm.Target{Set: isa.AVX512}, floatRows: 8, integerRows: 8},
	} {
		t.File = p.File(fmt.Sprint("products", 8*t.Bytes()))
		trellis, plain := t.trellisRoutines(t.multiply(true)), t.plainRoutines(t.multiply(false))
		p.Go("var products%s = products{\npanel: %d,\ntrellis: %s,\nplain: %s,\n}\n", t.Suffix(), t.Bytes()/2, trellis, plain)
	}
	p.Go("var bytesAVX512 = %s\n", target{Target: asm.Target{File: p.File("bytes"), Set: isa.AVX512}}.byteRoutines())
	vectors := vectorRoutines(target{Target: asm.Target{File: p.File("vectors"), Set: isa.AVX2}})
	p.Go("var vectorsAVX2 = %s\n", vectors)
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
