// Package isa says which vector instructions this processor has. Every kernel asks here, through [Best] or [Set.Runs].
package isa

import (
	"slices"

	"golang.org/x/sys/cpu"
)

// Set is an instruction set that kernels are written for. A greater one is faster.
type Set int

// The sets.
const (
	// Go is no vector instructions: the plain code that the other kernels are tested against.
	Go Set = iota
	// AVX2 includes FMA and F16C.
	AVX2
	// AVXVNNI is AVX2 with dot products of bytes.
	AVXVNNI
	// AVX512 includes BW, DQ, VL and VNNI.
	AVX512
)

// String is the set's name for people.
func (s Set) String() string { return [...]string{"plain Go", "AVX2", "AVX-VNNI", "AVX-512"}[s] }

// Runs reports whether this processor has the set.
func (s Set) Runs() bool {
	x := &cpu.X86
	// Every processor with AVX2 and FMA also has F16C.
	avx2 := x.HasAVX2 && x.HasFMA
	return [...]bool{
		Go: true, AVX2: avx2, AVXVNNI: avx2 && x.HasAVXVNNI, AVX512: avx2 && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VNNI,
	}[s]
}

// HasVBMI reports AVX-512's byte permutations and double shifts, which came with Ice Lake and Zen 4.
func HasVBMI() bool { return cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VBMI2 }

// Available lists the sets that this processor has, the best first.
func Available() []Set {
	return slices.DeleteFunc([]Set{AVX512, AVXVNNI, AVX2, Go}, func(s Set) bool { return !s.Runs() })
}

// Best is the fastest set that this processor has.
func Best() Set { return Available()[0] }
