package main

import (
	"fmt"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

const parameters = "next *uint16 DI, from *uint16 SI, table *int16 R8, z int R9, near int R10"

// These repeat package viterbi's constants.
const (
	group     = 32
	unreached = 0x7FFF
)

// The registers below these hold the costs of a vector of nodes for each value of the top bits.
const (
	spare = 8 + iota
	source
	branch
	low // AVX2 makes a shuffle of bytes from these three, and AVX-512 interleaves by the first two.
	high
	second
	least
	value
)

// step writes viterbi.stepper for one rate. The least cost comes back as a float.
type step struct {
	asm.Target
	bits int
}

func (s step) nodes() int   { return 1 << (16 - s.bits) }
func (s step) topBits() int { return min(s.bits, 3) }
func (s step) tops() int    { return 1 << s.topBits() }

func (s step) fill(register int, word uint32) {
	s.Emit("VPBROADCASTD %s, %s", s.Table(word<<16|word), s.V(register))
}

// write loops over vectors of nodes, from the one in CX on.
func (s step) write() string {
	return s.Func(fmt.Sprintf("step%d%s", s.bits, s.Suffix()), parameters, func() {
		s.Emit("VMOVD R9, X0\nVPBROADCASTW X0, %s", s.V(value))
		s.fill(least, unreached)
		s.constants()
		s.Emit(`
			XORL CX, CX
			PCALIGN $32
			vector:
			MOVL CX, AX
			SHRL $%d, AX
			SHLL $%d, AX
			LEAQ (SI)(AX*2), AX`, s.bits, s.topBits())
		s.costs()
		s.store()
		s.Emit("ADDL $%d, CX\nCMPL CX, $%d\nJB vector", s.Bytes()/2, s.nodes()/s.tops())
		if s.Wide() {
			s.Emit("VEXTRACTI64X4 $1, Z%d, Y0\nVPMINUW Y0, Y%[1]d, Y%[1]d", least)
		}
		s.Emit(`
			VEXTRACTI128 $1, Y%d, X0
			VPMINUW X0, X%[1]d, X0
			VPHMINPOSUW X0, X0
			VPMOVZXWD X0, X0
			VCVTDQ2PS X0, X0`, least)
	}, "least X0")
}

func (s step) constants() {
	if !s.Wide() {
		s.fill(low, 7)
		s.fill(high, 0x0202)
		s.fill(second, 0x0100)
		return
	}
	for half, register := range []int{low, high} {
		var zip [16]uint32
		for i := range zip {
			zip[i] = 32<<16 + 0x10001*uint32(16*half+i)
		}
		s.Emit("VMOVUPS %s, %s", s.Table(zip[:]...), s.V(register))
	}
}

// costs tries the table's branches into the nodes, bundle by bundle. The first bundle's costs are at AX.
func (s step) costs() {
	for top := range s.tops() {
		s.fill(top, unreached)
	}
	s.Emit("MOVQ R8, R11\nLEAQ %d(AX), BX\nbundle:\nMOVQ R10, DX\nnear:", 2*s.nodes())
	for top := range s.tops() {
		s.branches(top)
	}
	s.Emit(`
		ADDQ $%d, R11
		DECQ DX
		JNZ near
		ADDQ $%d, AX
		CMPQ AX, BX
		JB bundle`, 2*group*s.tops(), 2*s.nodes()>>s.bits*s.tops())
	if s.Wide() {
		s.Emit("MOVQ R11, R8")
	} else {
		s.Emit("ADDQ $32, R8\nSUBQ $32, R11\nTESTL $16, CX\nCMOVQNE R11, R8") // A group takes two iterations.
	}
}

// branches tries one branch into each node. Costs and errors have 15 bits, so no sum overflows.
func (s step) branches(top int) {
	load := "VMOVUPS"
	switch {
	case s.bits > 3 && !s.Wide():
		load = "VBROADCASTI128"
	case s.bits == 4:
		load = "VBROADCASTI64X4"
	case s.bits > 4:
		load = "VBROADCASTI32X4"
	}
	from, level := s.V(source), s.V(branch)
	s.Emit("%s %d(AX), %s", load, 2*(top*s.nodes()/s.tops()>>s.bits*s.tops()), from)
	s.Emit("VMOVUPS %d(R11), %s", 2*group*top, level)
	if s.Wide() {
		s.Emit("VPERMW %s, %s, %[1]s", from, level)
	} else {
		s.Emit(`
			VPAND Y%[2]d, %[5]s, Y%[1]d
			VPMULLW Y%[3]d, Y%[1]d, Y%[1]d
			VPOR Y%[4]d, Y%[1]d, Y%[1]d
			VPSHUFB Y%[1]d, %[6]s, %[6]s`, spare, low, high, second, level, from)
	}
	s.Emit("VPSUBSW %s, %s, %[1]s", level, s.V(value))
	for range s.bits - 5 {
		s.Emit("VPADDSW %[1]s, %[1]s, %[1]s", level)
	}
	s.Emit(`
		VPMULHRSW %[1]s, %[1]s, %[1]s
		VPADDW %[2]s, %[1]s, %[1]s
		VPMINUW %[1]s, %[3]s, %[3]s`, level, from, s.V(top))
}

// store interleaves the vectors, which brings together the nodes that differ in their top bits.
func (s step) store() {
	var vectors []string
	for top := range s.tops() {
		vectors = append(vectors, s.V(top))
		s.Emit("VPMINUW %s, %s, %[2]s", s.V(top), s.V(least))
	}
	free := s.V(spare)
	for range s.topBits() {
		var zipped []string
		for i, a := range vectors[:len(vectors)/2] {
			b := vectors[len(vectors)/2+i]
			if s.Wide() {
				s.Emit("VMOVAPS %[1]s, %[3]s\nVPERMT2W %[2]s, %[4]s, %[3]s\nVPERMT2W %[2]s, %[5]s, %[1]s", a, b, free, s.V(low), s.V(high))
			} else {
				s.Emit("VPUNPCKLWD %[2]s, %[1]s, %[3]s\nVPUNPCKHWD %[2]s, %[1]s, %[1]s", a, b, free)
			}
			zipped, free = append(zipped, free, a), b
		}
		vectors = zipped
	}
	for i, vector := range vectors {
		if s.Wide() {
			s.Emit("VMOVUPS %s, %d(DI)", vector, 64*i)
		} else {
			s.Emit("VMOVUPS X%s, %d(DI)\nVEXTRACTI128 $1, %s, %d(DI)", vector[1:], 16*i, vector, 16*(len(vectors)+i))
		}
	}
	s.Emit("ADDQ $%d, DI", s.Bytes()*len(vectors))
}
