package kernel

//go:generate go run ./generate

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/sdk"
)

// Set is the kernels for one kind of processor.
type Set struct {
	// Name is the value of the kernels option, and Label is for display.
	Name, Label string
	ISA         isa.Set
	products
	bytes byteProducts
	// vectors is nil in the plain Go set.
	vectors *vectors
}

// Portable runs anywhere, slowly. It rounds no activation, so the other sets are tested against it.
var Portable = &Set{Name: "go", Label: "plain Go", products: portableProducts()}

// Names lists every set, whether or not this processor can run it.
var Names = []string{"avx512vbmi", "avx512", "avx2", Portable.Name}

// Available lists the sets that this processor can run, the widest first.
func Available() []*Set { return append(accelerated(), Portable) }

// Precise returns the fastest set that rounds nothing to 8 bits. Other devices are compared with it.
func Precise() *Set {
	sets := Available()
	return sets[slices.IndexFunc(sets, func(s *Set) bool { return !s.RoundsToBytes() })]
}

// RoundsToBytes reports whether the set multiplies matrices of up to 4 bits in 8-bit integers.
func (s *Set) RoundsToBytes() bool { return s.bytes.trellis != nil }

// Choose returns the set with the given name, or the fastest one if the name is empty.
func Choose(name string) (*Set, error) {
	sets := Available()
	i := slices.IndexFunc(sets, func(s *Set) bool { return s.Name == name || name == "" })
	if i < 0 {
		return nil, sdk.Errorf(sdk.Unsupported, "this processor cannot run the %s kernels: remove the option kernels", name)
	}
	return sets[i], nil
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }
