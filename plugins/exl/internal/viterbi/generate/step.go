package main

import (
	"fmt"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

const parameters = "next *uint16 DI, from *uint16 SI, levels *int16 R8, z int R9"

// These repeat package viterbi's constants. A group's costs are in the registers from 0.
const (
	groupVectors = 4
	unreached    = 0x7FFF
)

// step writes viterbi.stepper for one rate. The least cost comes back as a float.
type step struct {
	*asm.File
	bits int
}

func (s step) nodes() int { return 1 << (16 - s.bits) }

func (s step) write() string {
	return s.Func(fmt.Sprintf("step%dAVX2", s.bits), parameters, func() {
		s.Emit(`
			VMOVD R9, X15
			VPBROADCASTW X15, Y15
			VPBROADCASTD %s, Y14
			VMOVDQA Y14, Y13`, s.Table(unreached<<16|unreached))
		s.spreaders()
		s.Emit(`
			XORL CX, CX
			PCALIGN $32
			group:
			MOVL CX, AX
			SHRL $%d, AX
			LEAQ (SI)(AX*2), AX`, s.bits)
		s.group()
		s.Emit(`
			ADDL $%d, CX
			CMPL CX, $%d
			JB group
			VEXTRACTI128 $1, Y13, X0
			VPMINUW X0, X13, X0
			VPHMINPOSUW X0, X0
			VPMOVZXWD X0, X0
			VCVTDQ2PS X0, X0`, 16*groupVectors, s.nodes())
	}, "least X0")
}

// spreaders loads, from Y8 on, the shuffles that give each branch of a vector the cost of the node that it leaves.
func (s step) spreaders() {
	for vector := range groupVectors {
		var shuffle [8]uint32
		for pair := range shuffle {
			shuffle[pair] = 0x01000100 + 0x02020202*uint32((16*vector+2*pair)>>s.bits%8)
		}
		s.Emit("VMOVDQU %s, Y%d", s.Table(shuffle[:]...), 8+vector)
	}
}

// group finds the costs of the nodes from CX on, whose first branches leave the nodes from AX on.
func (s step) group() {
	ways := 1 << s.bits
	unrolled := min(ways, 4)
	for vector := range groupVectors {
		s.Emit("VMOVDQA Y14, Y%d", vector)
	}
	if ways > unrolled {
		s.Emit("LEAQ %d(AX), BX\nways:", 2*s.nodes())
	}
	for way := range unrolled {
		s.branches(way*2*s.nodes()/ways, way*32*groupVectors)
	}
	s.Emit("ADDQ $%d, R8", unrolled*32*groupVectors)
	if ways > unrolled {
		s.Emit("ADDQ $%d, AX\nCMPQ AX, BX\nJB ways", unrolled*2*s.nodes()/ways)
	}
	for vector := range groupVectors {
		s.Emit("VMOVDQU Y%d, %d(DI)(CX*2)\nVPMINUW Y%[1]d, Y13, Y13", vector, 32*vector)
	}
}

// branches tries one way into each node of the group. Costs and errors have 15 bits, so no sum overflows.
func (s step) branches(costs, levels int) {
	subtract := "VPSUBSW"
	if s.bits < 4 {
		subtract = "VPSUBW" // which more of a core's units can do
	}
	for vector := range groupVectors {
		first := 16 * vector >> s.bits
		fresh := 16*vector%(1<<s.bits) == 0
		if fresh && first%8 == 0 {
			s.Emit("VBROADCASTI128 %d(AX), Y4", costs+2*first)
		}
		if fresh {
			s.Emit("VPSHUFB Y%d, Y4, Y5", 8+vector)
		}
		s.Emit("%s %d(R8), Y15, Y6", subtract, levels+32*vector)
		for range s.bits - 5 {
			s.Emit("VPADDSW Y6, Y6, Y6")
		}
		s.Emit(`
			VPMULHRSW Y6, Y6, Y6
			VPADDW Y5, Y6, Y6
			VPMINUW Y6, Y%d, Y%[1]d`, vector)
	}
}
