// Command generate writes the assembly of package kernel into the current folder.
package main

import (
	"fmt"
	"log"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

// These repeat package kernel's layouts, in bytes.
const (
	inputStride  = 1024
	scalesStride = 16
	sumsStride   = 512
	pageTokens   = 32
)

const fusedRows = 2

// target is an instruction set, and the file being written for it.
type target struct {
	*asm.File
	name string
	// bytes is the size of a vector.
	bytes int
	// These are the most rows that a multiplication takes at once.
	floatRows, integerRows int
}

func (t target) wide() bool { return t.bytes == 64 }

// v names a vector register.
func (t target) v(i int) string {
	if t.wide() {
		return fmt.Sprint("Z", i)
	}
	return fmt.Sprint("Y", i)
}

// logic names AND, OR or XOR on whole vectors.
func (t target) logic(operation string) string {
	if t.wide() {
		return "VP" + operation + "D"
	}
	return "VP" + operation
}

func (t target) clear(first, count int) {
	for i := range count {
		t.Emit("%s %[2]s, %[2]s, %[2]s", t.logic("XOR"), t.v(first+i))
	}
}

// prefetch asks for the weights some way past the next size bytes at SI.
func (t target) prefetch(size int) {
	const ahead = 2048
	for line := 0; line < size; line += 64 {
		t.Emit("PREFETCHT0 %d(SI)", ahead+line)
	}
}

func generate() *asm.Package {
	p := asm.NewPackage("kernel")
	for _, t := range []target{
		// Six rows of integers fit too, but on Zen 3 they are a seventh slower than four.
		{name: "AVX2", bytes: 32, floatRows: 6, integerRows: 4},
		{name: "AVX512", bytes: 64, floatRows: 8, integerRows: 8},
	} {
		t.File = p.File(fmt.Sprint("products", 8*t.bytes))
		trellis, plain := t.trellisRoutines(t.multiply(true)), t.plainRoutines(t.multiply(false))
		p.Go("var products%s = products{\npanel: %d,\ntrellis: %s,\nplain: %s,\n}\n", t.name, t.bytes/2, trellis, plain)
	}
	vectors := vectorRoutines(target{File: p.File("vectors"), bytes: 32})
	p.Go("var vectorsAVX2 = %s\n", vectors)
	pages := pageRoutines(target{File: p.File("pages"), bytes: 32})
	p.Go("var pagesAVX2 = %s", pages)
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
