// Package kernel is the arithmetic of a forward pass on a CPU: products with quantized and plain matrices,
// and operations on vectors. Nothing here starts a thread.
package kernel

//go:generate go run ./generate

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/sdk"
)

// Set is the kernels for one kind of processor.
type Set struct {
	// Name is for options, and Label for people.
	Name, Label string
	ISA         isa.Set
	products
	bytes byteProducts
	// Without these, plain Go does the work.
	vectors *vectors
}

// Portable runs anywhere, slowly. It rounds no activation, so it is the oracle for the others.
var Portable = &Set{Name: "go", Label: "plain Go", products: portableProducts()}

// Names lists every set, whether or not this processor can run it.
var Names = []string{"avx512vbmi", "avx512", "avx2", Portable.Name}

// Available lists the sets that this processor can run, the widest first.
func Available() []*Set { return append(accelerated(), Portable) }

// Precise is the best set that rounds nothing to 8 bits: what other devices are compared with.
func Precise() *Set {
	sets := Available()
	return sets[slices.IndexFunc(sets, func(s *Set) bool { return !s.RoundsToBytes() })]
}

// RoundsToBytes reports whether the set multiplies matrices of up to 4 bits in 8-bit integers.
func (s *Set) RoundsToBytes() bool { return s.bytes.trellis != nil }

// Choose returns the set of that name, or with none the best.
func Choose(name string) (*Set, error) {
	sets := Available()
	i := slices.IndexFunc(sets, func(s *Set) bool { return s.Name == name || name == "" })
	if i < 0 {
		return nil, sdk.Errorf(sdk.Unsupported, "this processor cannot run the %s kernels: remove the option kernels", name)
	}
	return sets[i], nil
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }
