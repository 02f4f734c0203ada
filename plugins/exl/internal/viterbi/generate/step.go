package main

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/asm"
)

const parameters = "next *uint16 DI, from *uint16 SI, levels *int16 R8, z int R9, limit int R10, " +
	"setBits *uint16 R11, groups *uint16 R12, least *uint16 R13"

// step writes viterbi.stepper for one rate. It first lists the groups to follow and then follows them, as a
// jump that depended on a cost would mostly be mispredicted.
type step struct {
	*asm.File
	bits int
}

func (s step) rowBytes() int { return 2 << (16 - s.bits) }

// group is the number of nodes in a group.
func (s step) group() int { return max(1, 16>>s.bits) }

func (s step) write() string {
	return s.Func(fmt.Sprintf("step%dAVX2", s.bits), parameters, func() {
		s.Emit(`
			VMOVD R9, X15
			VPBROADCASTW X15, Y15
			VMOVD R10, X14
			VPBROADCASTW X14, Y14
			VPCMPEQW Y13, Y13, Y13`)
		s.list()
		s.follow()
		s.Emit(`
			VEXTRACTI128 $1, Y13, X0
			VPMINUW X0, X13, X0
			VPHMINPOSUW X0, X0
			VPEXTRW $0, X0, (R13)`)
	})
}

// list writes twice the number of each group to follow, up to DX, and marks all of next as unreached.
// X12 has twice the number of the first of the eight groups in hand.
func (s step) list() {
	const eightGroups = 16<<16 | 16
	vectors := 2 * s.group() // for 32 groups
	s.Emit(`
		VPBROADCASTD %s, X11
		VPXOR X12, X12, X12
		VPXOR Y10, Y10, Y10
		MOVQ R12, DX
		XORL CX, CX
		PCALIGN $32
		list:`, s.Table(eightGroups))
	s.margins(0, vectors, 0)
	// Packing keeps the halves of a register apart, and unpacking puts them back in order.
	s.Emit(`
		VPCMPEQB Y10, Y0, Y0
		VEXTRACTI128 $1, Y0, X1
		VPUNPCKH%s X1, X0, X2
		VPUNPCKL%[1]s X1, X0, X0`, map[int]string{2: "QDQ", 4: "DQ", 8: "WD", 16: "BW"}[vectors])
	for _, half := range []string{"X0", "X2"} {
		s.Emit("VPMOVMSKB %s, AX\nNOTL AX", half)
		for _, mask := range []string{"AL", "AH"} {
			s.Emit(`
				MOVBLZX %s, BX
				POPCNTL BX, R9
				ADDL BX, BX
				VPADDW (R11)(BX*8), X12, X3
				VMOVDQU X3, (DX)
				LEAQ (DX)(R9*2), DX
				VPADDW X11, X12, X12`, mask)
		}
	}
	s.Emit(`
		ADDQ $%d, CX
		CMPQ CX, $%d
		JB list`, 32*vectors, s.rowBytes())
}

// margins packs count vectors of costs into one register, where a part is 0 if none of its costs is below limit.
func (s step) margins(first, count, register int) {
	if count == 1 {
		s.Emit(`
			VPSUBUSW %d(SI)(CX*1), Y14, Y%d
			VMOVDQU Y13, %[1]d(DI)(CX*1)`, 32*first, register)
		return
	}
	s.margins(first, count/2, register)
	s.margins(first+count/2, count/2, register+1)
	s.Emit("VPACKSSWB Y%d, Y%d, Y%[2]d", register+1, register)
}

// follow takes the branches of the listed groups, of which there is at least one. Y13 gathers the least cost.
func (s step) follow() {
	if s.group() > 1 {
		var spread [8]uint32
		for pair := range spread {
			spread[pair] = 0x01000100 + 0x02020202*uint32(2*pair>>s.bits)
		}
		s.Emit("VMOVDQU %s, Y12", s.Table(spread[:]...))
	}
	broadcast := map[int]string{1: "VPBROADCASTW", 2: "VPBROADCASTD", 4: "VPBROADCASTQ", 8: "VBROADCASTI128"}[s.group()]
	s.Emit(`
		PCALIGN $32
		follow:
		MOVWLZX (R12), AX
		%s (SI)(AX*%d), Y0`, broadcast, s.group())
	if s.group() > 1 {
		s.Emit("VPSHUFB Y12, Y0, Y0")
	}
	s.Emit(`
		SHLL $%d, AX
		MOVL AX, BX
		ANDL $%d, BX`, max(4, s.bits), s.rowBytes()-1)
	for at := 0; at < max(32, 2<<s.bits); at += 32 {
		s.Emit("VPSUBSW %d(R8)(AX*1), Y15, Y1", at)
		for range s.bits - 5 {
			s.Emit("VPADDSW Y1, Y1, Y1")
		}
		s.Emit(`
			VPMULHRSW Y1, Y1, Y1
			VPADDUSW Y0, Y1, Y1
			VPMINUW Y1, Y13, Y13
			VPMINUW %d(DI)(BX*1), Y1, Y1
			VMOVDQU Y1, %[1]d(DI)(BX*1)`, at)
	}
	s.Emit(`
		ADDQ $2, R12
		CMPQ R12, DX
		JB follow`)
}
