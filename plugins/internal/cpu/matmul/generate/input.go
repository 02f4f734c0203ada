package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

// input is a format of activations. A tile has a record for each group and, within that, for each row, so that the kernels
// read it in order. A record begins with 32 bytes, or with 8 floats. The groups of a superblock are followed by a trailer.
type input struct {
	// block is the number of values that share a scale, or 8 for floats.
	block int
	// offset is how much too high the weights are unpacked, to be unsigned. A record has the correction for that.
	offset int
	// sums says that the weights' minimums need each group's sum, and halves that each half of a group has its own sum or correction.
	halves, sums bool
	// bounded must match that of package matmul's Type.
	bounded bool
}

// The places in a record, and in a trailer. A sum is a float in a record, and 16 bits in a trailer.
const (
	correctionAt, sumAt       = 32, 32
	trailerScale, trailerSums = 0, 4
)

func (in input) recordBytes() int {
	switch {
	case in.block == 32:
		return in.scaleAt() + 4
	case in.offset != 0:
		return 40
	}
	return 32
}

// scaleAt is the place of the scale in the record of a block that is one group.
func (in input) scaleAt() int {
	if in.halves {
		return 40
	}
	return 36
}

func (in input) trailerBytes() int {
	switch {
	case in.block != 256:
		return 0
	case in.sums && in.halves:
		return 64 // The padding keeps the blocks of dotInput to whole cache lines.
	case in.sums:
		return trailerSums + 16
	}
	return trailerSums
}

func (in input) blockBytes() int { return max(in.block/32, 1)*in.recordBytes() + in.trailerBytes() }

// loaders writes each routine that loads a row once. They need only AVX2.
type loaders struct {
	*asm.File
	written map[string]bool
}

func newLoaders(f *asm.File) loaders { return loaders{f, map[string]bool{}} }

func (l loaders) splat(word uint32) string { return l.Table(slices.Repeat([]uint32{word}, 8)...) }

func (l loaders) routine(in input, vnni bool) string {
	name := fmt.Sprint("load", in.block)
	if in.sums {
		name += "Sums"
	}
	if in.halves {
		name += "Halves"
	}
	if in.bounded {
		name += "Bounded"
	}
	if in.offset != 0 {
		name += fmt.Sprint("Offset", in.offset, map[bool]string{true: "VNNI"}[vnni])
	}
	if l.written[name] {
		return name
	}
	l.written[name] = true
	return l.Func(name, "input *byte DX, x *float32 SI, blocks int CX, rows int R8, row int R9", func() {
		// DI is at the row's record and BX at its trailer. R10 is the way from group to group, and R8 from block to block.
		l.Emit(`
			IMUL3Q $%d, R8, R10
			IMUL3Q $%[1]d, R9, DI
			IMUL3Q $%d, R9, BX
			IMUL3Q $%d, R8, R8
			ADDQ DX, DI
			LEAQ (DX)(R10*8), DX
			ADDQ DX, BX
			block:`, in.recordBytes(), in.trailerBytes(), in.blockBytes())
		if in.block == 8 {
			l.Emit("VMOVUPS (SI), Y0\nVMOVUPS Y0, (DI)\nADDQ $32, SI")
		} else {
			l.quantize(in, vnni)
		}
		l.Emit(`
			ADDQ R8, DI
			ADDQ R8, BX
			DECQ CX
			JNZ block`)
	})
}

func (l loaders) quantize(in input, vnni bool) {
	l.Emit("VMOVUPS %s, Y8\nVMOVUPS %s, Y4\nVMOVUPS Y4, Y5", l.splat(0x7fffffff), l.splat(math.Float32bits(0x1p-100)))
	// The magnitudes are compared as integers, so that a NaN wins and reaches the output.
	for i := range in.block / 8 {
		l.Emit("VPAND %d(SI), Y8, Y0\nVPMAXSD Y0, Y%d, Y%[2]d", 32*i, 4+i%2)
	}
	if in.bounded {
		l.bound(in.block)
	}
	scale := fmt.Sprintf("%d(DI)", in.scaleAt())
	if in.block == 256 {
		scale = fmt.Sprintf("%d(BX)", trailerScale)
	}
	l.Emit(`
		VPMAXSD Y5, Y4, Y4
		VEXTRACTI128 $1, Y4, X5
		VPMAXSD X5, X4, X4
		VPSHUFD $0x4e, X4, X5
		VPMAXSD X5, X4, X4
		VPSHUFD $0xb1, X4, X5
		VPMAXSD X5, X4, X4
		VMOVSS %s, X9
		VDIVSS X9, X4, X5
		VMOVSS X5, %s
		VDIVSS X4, X9, X4
		VBROADCASTSS X4, Y4
		VMOVUPS %s, Y8
		MOVQ DI, AX
		XORL DX, DX
		group:`, l.splat(math.Float32bits(127)), scale, l.Table(0, 4, 1, 5, 2, 6, 3, 7))
	for i := range 4 {
		l.Emit("VMULPS %d(SI), Y4, Y%d\nVCVTPS2DQ Y%[2]d, Y%[2]d", 32*i, i)
	}
	l.Emit(`
		VPACKSSDW Y1, Y0, Y0
		VPACKSSDW Y3, Y2, Y2
		VPACKSSWB Y2, Y0, Y0
		VPERMD Y0, Y8, Y0
		VMOVDQU Y0, (AX)`)
	l.sumGroup(in, vnni)
	l.Emit("ADDQ $128, SI")
	if in.block == 256 {
		l.Emit(`
			ADDQ R10, AX
			INCL DX
			CMPL DX, $8
			JB group`)
	}
}

// bound raises the greatest magnitudes in Y4 and Y5 by the sums of pairs and of eights. Y8 masks the signs.
func (l loaders) bound(block int) {
	l.Emit("VPXOR Y6, Y6, Y6\nVPXOR Y7, Y7, Y7\nXORL DX, DX\nsixteen:")
	for i := range 2 {
		l.Emit(`
			VMOVUPS %d(SI)(DX*1), Y%d
			VPSHUFD $0xb1, Y%[2]d, Y2
			VADDPS Y%[2]d, Y2, Y2
			VPAND Y8, Y2, Y2
			VPMAXSD Y2, Y6, Y6
			VPAND Y8, Y%[2]d, Y%[2]d`, 32*i, i)
	}
	l.Emit(`
		VADDPS Y1, Y0, Y0
		VEXTRACTF128 $1, Y0, X1
		VADDPS X1, X0, X0
		VPSHUFD $0xb1, X0, X1
		VADDPS X1, X0, X0
		VPMAXSD X0, X7, X7
		ADDL $64, DX
		CMPL DX, $%d
		JB sixteen
		VMULPS %s, Y6, Y6
		VMULPS %s, Y7, Y7
		VPMAXSD Y6, Y4, Y4
		VPMAXSD Y7, Y5, Y5`, 4*block, l.splat(math.Float32bits(127.0/135)), l.splat(math.Float32bits(127.0/254)))
}

// sumGroup writes what follows from the sum of the bytes in Y0.
func (l loaders) sumGroup(in input, vnni bool) {
	// As in AVX2's kernels, the first two of every four bytes go to one 16-bit sum, and the others to a second.
	l.Emit(`
		VMOVUPS %s, Y1
		VPMADDUBSW Y0, Y1, Y0
		VPSHUFD $0x4e, Y0, Y1
		VPADDW Y1, Y0, Y0
		VPSHUFD $0xb1, Y0, Y1
		VPADDW Y1, Y0, Y0`, l.splat(0x01010101))
	if !in.halves {
		l.Emit("VEXTRACTI128 $1, Y0, X1\nVPADDW X1, X0, X0")
	}
	times := func(factor int) string { return l.splat(uint32(uint16(factor)) * 0x00010001) }
	switch {
	case in.sums && in.halves:
		l.Emit(`
			VPMADDWD %s, Y0, Y0
			VPEXTRW $0, X0, %d(BX)(DX*4)
			VEXTRACTI128 $1, Y0, X0
			VPEXTRW $0, X0, %d(BX)(DX*4)`, times(1), trailerSums, trailerSums+2)
		return
	case in.sums && in.block == 256:
		l.Emit("VPMADDWD %s, X0, X0\nVPEXTRW $0, X0, %d(BX)(DX*2)", times(1), trailerSums)
		return
	case in.sums:
		l.Emit("VPMADDWD %s, X0, X0\nVCVTDQ2PS X0, X0\nVMOVSS X0, %d(AX)", times(1), sumAt)
		return
	case vnni:
		l.Emit("VPMADDWD %s, Y0, Y0", times(-in.offset))
	case in.offset == 128: // It is taken from the sum of the high nibbles.
		l.Emit("VPMULLW %s, Y0, Y0", times(-in.offset/16))
	default:
		l.Emit("VPMULLW %s, Y0, Y0", times(-in.offset))
	}
	l.Emit("VMOVD X0, %d(AX)", correctionAt)
	if in.halves {
		l.Emit("VEXTRACTI128 $1, Y0, X0\nVMOVD X0, %d(AX)", correctionAt+4)
	}
}
