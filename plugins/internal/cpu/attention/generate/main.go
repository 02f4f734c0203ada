// Command generate writes the assembly of package attention into the current folder. Start at generate. The type
// kernels in that package says what each routine does.
package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// These repeat package attention's constants. Strides count bytes.
const (
	cellsPerPass  = 4
	directTile    = 3
	scoreStride   = 4 * (256 + 16)
	leastExponent = -60
)

type target struct {
	asm.Target
	// These describe the file's instruction set, and stay the same when narrow switches to AVX2's vectors.
	suffix    string
	oneStream bool
}

// lanes is the number of floats in a vector.
func (t target) lanes() int { return t.Bytes() / 4 }

// narrow is the same file, for routines that gain nothing from wider vectors.
func (t target) narrow() target {
	t.Set = isa.AVX2
	return t
}

// byFormat lists a routine for each format of the cache.
func byFormat(routine func(format) string) string {
	return routine(f16) + ", " + routine(q8) + ", " + routine(q4)
}

func byTile(routine func(format, int) string) string {
	return "[formats][directTile]func(*pass){" + byFormat(func(f format) string {
		var names []string
		for tile := 1; tile <= directTile; tile++ {
			names = append(names, routine(f, tile))
		}
		return "{" + strings.Join(names, ", ") + "}"
	}) + "}"
}

func generate() *asm.Package {
	p := asm.NewPackage("attention")
	var shared string
	for _, set := range []isa.Set{isa.AVX2, isa.AVX512} {
		t := target{Target: asm.Target{Set: set}}
		t.suffix, t.oneStream = t.Suffix(), t.Wide()
		t.File = p.File(strings.ToLower(t.Suffix()))
		t.Emit(`#include "go_asm.h"`)
		packFrom := 24
		if !t.Wide() {
			packFrom = 48
			shared = fmt.Sprintf("scale: %s, add: %s, halve: %s, scan: %s,", t.scale(), t.add(), t.halve(), t.scan())
		}
		p.Go(`var kernels%s = kernels{
			%s
			score: %s,
			weigh: %s,
			packFrom: %d, packedTile: %d, panel: %d,
			packKeys: [formats]func(*pass){%s}, packValues: [formats]func(*pass){%s},
			scorePacked: %s, weighPacked: %s, cap: %s, exponentiate: %s,
			}
			`, t.Suffix(), shared, byTile(t.narrow().score), byTile(t.weigh), packFrom, t.packedTile(), 2*t.lanes(), byFormat(t.packKeys), byFormat(t.packValues),
			t.scorePacked(), t.weighPacked(), t.cap(), t.exponentiate())
	}
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
