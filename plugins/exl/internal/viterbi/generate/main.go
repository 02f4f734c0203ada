// Command generate writes the assembly of package viterbi into the current folder.
package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

func generate() *asm.Package {
	p := asm.NewPackage("viterbi")
	file := p.File("steps")
	var table strings.Builder
	for bits := 1; bits <= 8; bits++ {
		fmt.Fprintf(&table, "%d: %s,\n", bits, step{file, bits}.write())
	}
	p.Go("var stepsAVX2 = [...]func(next, from *uint16, levels *int16, z int) float32{\n%s}", &table)
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
