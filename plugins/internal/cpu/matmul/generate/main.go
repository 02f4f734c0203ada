// Command generate writes the assembly of package matmul into the current folder. Start at generate, and at
// kernel.routines.
//
// The kernels have one shape. A vector lane is a column, so nothing is summed across lanes. Eight registers get four
// weights of each column, transposed from where they are stored. A loop then takes each row of the tile through those
// registers, with its sums in the L1 cache. So a block is unpacked once, whether there is one row or sixty.
// Only AVX-512's kernels for one row differ: see runs.go.
package main

import (
	"log"
	"strings"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// format is a type of weights.
type format struct {
	name string
	// A block holds weights in bytes.
	weights, bytes int
	input          input
	// bytewiseUnpack says that the codes can be unpacked whichever columns a register holds.
	bytewiseUnpack bool
	// block writes the code for one block of each column.
	block func(kernel)
	// dot is for superblocks.
	dot *dotFormat
}

var formats = []format{q4_0, q4_1, q5_0, q5_1, q8_0, iq4NL, mxfp4, q2K, q3K, q4K, q5K, q6K, iq4XS, f16, bf16, f32}

func generate() *asm.Package {
	p := asm.NewPackage("matmul")
	p.Go(`import "github.com/tacho/tacho/plugins/internal/cpu/isa"`)
	loaders := newLoaders(p.File("load"))
	table := "var generated = map[isa.Set]map[string]routines{\n"
	for _, set := range []isa.Set{isa.AVX2, isa.AVXVNNI, isa.AVX512} {
		t := asm.Target{Set: set}
		t.File = p.File(strings.ToLower(t.Suffix()))
		table += "isa." + t.Suffix() + ": {\n"
		for _, f := range formats {
			table += kernel{Target: t, format: f}.routines(loaders)
		}
		table += "},\n"
	}
	p.Go("%s}", table)
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
