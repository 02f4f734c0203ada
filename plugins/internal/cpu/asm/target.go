package asm

import (
	"fmt"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// Target is an instruction set, and the file being written for it.
type Target struct {
	*File
	Set isa.Set
}

// Suffix ends the names of the set's routines, and is its name in package isa.
func (t Target) Suffix() string {
	return map[isa.Set]string{isa.AVX2: "AVX2", isa.AVXVNNI: "AVXVNNI", isa.AVX512: "AVX512"}[t.Set]
}

// Wide reports whether the set has 32 vector registers of 512 bits.
func (t Target) Wide() bool { return t.Set == isa.AVX512 }

// Bytes is the size of a vector.
func (t Target) Bytes() int {
	if t.Wide() {
		return 64
	}
	return 32
}

// V names a vector register.
func (t Target) V(i int) string {
	if t.Wide() {
		return fmt.Sprint("Z", i)
	}
	return fmt.Sprint("Y", i)
}

// Logic names AND, OR or XOR on whole vectors.
func (t Target) Logic(operation string) string {
	if t.Wide() {
		return "VP" + operation + "D"
	}
	return "VP" + operation
}

// Clear zeroes a run of registers.
func (t Target) Clear(first, count int) {
	for i := range count {
		t.Emit("%s %[2]s, %[2]s, %[2]s", t.Logic("XOR"), t.V(first+i))
	}
}
