// Command generate writes the assembly of package viterbi into the current folder.
package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

func generate() *asm.Package {
	p := asm.NewPackage("viterbi")
	file := p.File("steps")
	for _, set := range []isa.Set{isa.AVX2, isa.AVX512} {
		target := asm.Target{File: file, Set: set}
		var table strings.Builder
		for bits := 1; bits <= 8; bits++ {
			fmt.Fprintf(&table, "%d: %s,\n", bits, step{target, bits}.write())
		}
		p.Go("var steps%s = routines{\n%s}\n", target.Suffix(), &table)
	}
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
