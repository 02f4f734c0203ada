package main

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// The vector registers. The first eight hold weights.
const (
	// The parts of a group have an integer scale each. Once those are used, each column has a float for its weights and one for its minimums.
	scale0, scale1       = 8, 9
	blockScale, minScale = 8, 9
	// A row loop has four sums. Between those loops, all these are free.
	sum0, sum1, sum2, sum3, spare0, spare1 = 10, 11, 12, 13, 14, 15
)

// These repeat package matmul's layouts.
const (
	stashedVectors      = 32
	rowBytes, outOffset = 48, 24
)

// bases each point at a block of the first of four columns. R9 is the stride, and R10 three strides.
var bases = []string{"SI", "R11", "R12", "R13"}

// kernel is the routine that is being written.
type kernel struct {
	asm.Target
	format
	// single says that there is one row, and runs that the lanes are consecutive blocks.
	single, runs bool
	// paired says that there are two panels. Panel is 1 while the second is written by itself.
	paired bool
	panel  int
	*counts
}

// counts has what is written so far.
type counts struct{ loops, prefetches int }

func (k kernel) lanes() int { return k.Bytes() / 4 }

// vnni reports that four products of bytes go into a 32-bit sum at once. Otherwise two go into a 16-bit one.
func (k kernel) vnni() bool { return k.Set != isa.AVX2 }

// transposesSums reports a kernel that transposes its sums, and not its weights.
func (k kernel) transposesSums() bool { return k.single && k.bytewiseUnpack && !k.vnni() }

// routines writes the kernels, and returns their entry in the table.
func (k kernel) routines(l loaders) string {
	const shared = "scratch *float32 DX, weights *byte SI, stride int R9, blocks int CX, input *byte DI"
	const many = shared + ", rows *Row R14, count int R8, column int R15"
	k.input.halves = k.input.halves || k.input.bounded && !k.vnni()
	name, one := strings.ReplaceAll(k.name, "_", "")+k.Suffix(), k
	k.counts, one.counts, one.single = new(counts), new(counts), true
	entry := fmt.Sprintf("lanes: %d, inputBytes: %d, load: %s, multiply: %s", k.lanes(), k.input.blockBytes(), l.routine(k.input, k.vnni()),
		k.Func("multiply"+name, many, k.manyRows))
	entry += ", single: " + k.Func("single"+name, shared, one.oneRow)
	if k.Wide() {
		// Floats are slower in pairs.
		if k.input.block != 8 {
			k.paired, k.counts = true, new(counts)
			entry += ", pair: " + k.Func("pair"+name, many, k.manyRows)
		}
		entry += ", runs: " + one.runsRoutine("runs"+name)
		if k.dot != nil {
			entry += ", loadDots: " + l.routine(k.dotInput(), true)
		}
	}
	return fmt.Sprintf("%q: {%s},\n", k.name, entry)
}

func (k kernel) oneRow() {
	k.begin(bases[:k.lanes()/4])
	k.Emit("MOVQ DX, BX")
	k.op("VMOVUPS", 0, row{kernel: k}.floatSums())
	k.eachBlock(func() {
		// Small blocks prefetch only in some iterations, about once for each cache line.
		if log2Period := bits.Len(uint(72 / k.bytes)); log2Period > 1 {
			k.Emit("TESTQ $%d, CX\nJNZ prefetched", 1<<(log2Period-1)-1)
			k.prefetch(1, 1)
			k.Emit("prefetched:")
		}
	})
}

func (k kernel) manyRows() {
	k.begin(slices.Concat(bases[:k.lanes()/4], []string{"AX"}))
	if k.paired {
		k.Emit("IMUL3Q $%d, R9, R15\nADDQ R15, AX", k.lanes())
	}
	// R8 is past the last row's sums, and R14 past those of the last four that are whole.
	k.Emit(`
		IMULQ $%d, R8
		MOVQ R8, R14
		ANDQ $%d, R14
		ADDQ DX, R8
		ADDQ DX, R14`, 2*k.vectorBytes(), -8*k.vectorBytes())
	k.eachRow(1, 0, func(r []row) { k.op("VMOVUPS", 0, r[0].floatSums()) })
	k.eachBlock(func() {
		if k.weights < 256 {
			k.prefetch(1, 1)
		}
	})
	k.Emit("MOVQ rows+40(FP), R14\nMOVQ column+56(FP), R15")
	k.eachRow(1, 0, func(r []row) {
		k.Emit("MOVQ %d(R14), AX\nLEAQ (AX)(R15*4), AX\nADDQ $%d, R14", outOffset, rowBytes)
		k.op("VMOVUPS", r[0].floatSums(), 0)
		k.op("VMOVUPS", 0, k.vector(0, "AX"))
	})
}

// begin points DX at the first row's sums, and the registers at every fourth column. It clears the first vector.
func (k kernel) begin(columns []string) {
	k.Emit("ADDQ $%d, DX", stashedVectors*k.vectorBytes())
	k.pointAt(columns)
	k.clear(0)
}

// pointAt sets each register but the first four strides after the one before.
func (k kernel) pointAt(columns []string) {
	k.Emit("LEAQ (R9)(R9*2), R10")
	for i, base := range columns[1:] {
		k.Emit("LEAQ (%s)(R9*4), %s", columns[i], base)
	}
}

func (k kernel) advance(bytes int) {
	for _, base := range bases[:k.lanes()/4] {
		k.Emit("ADDQ $%d, %s", bytes, base)
	}
}

func (k kernel) eachBlock(before func()) {
	k.Emit("block:")
	before()
	k.block(k)
	k.advance(k.bytes)
	if !k.single {
		k.Emit("ADDQ $%d, AX", k.panels()*k.lanes()*k.bytes)
	}
	k.Emit("DECQ CX\nJNZ block")
}

// prefetch emits the prefetches for that fraction of a block. For one row, each lane reads a long run. For more, the
// columns are neighbours, whose short runs the hardware prefetcher misses, so AX walks through the next panel.
func (k kernel) prefetch(done, of int) {
	const ahead = 512
	for ; k.single && k.prefetches*of < k.lanes()*((k.bytes+55)/64)*done; k.prefetches++ {
		k.Emit("PREFETCHT0 %s", stored(k.prefetches%k.lanes(), ahead+k.prefetches/k.lanes()*64))
	}
	for ; !k.single && 64*k.prefetches*of < k.panels()*k.lanes()*k.bytes*done; k.prefetches++ {
		k.Emit("PREFETCHT0 %d(AX)", 64*k.prefetches)
	}
}

// stash is the operand for one of the vectors that are spilled to the scratch.
func (k kernel) stash(i int) perPanel { return k.vector(i-stashedVectors, "DX") }

// repeat is the operand for a vector of those words, over and over.
func (k kernel) repeat(words ...uint32) string {
	return k.Table(slices.Repeat(words, k.lanes()/len(words))...)
}

func (k kernel) bytewise(b uint32) string { return k.repeat(b * 0x01010101) }

// op writes an instruction whose operands, in Go's order, are strings, [perPanel] or the numbers of vector registers.
func (k kernel) op(name string, operands ...any) {
	if slices.Contains([]string{"AND", "OR", "XOR"}, name) {
		name = k.Logic(name)
	}
	k.eachPanel(func(one kernel) {
		var words []string
		for _, operand := range operands {
			switch operand := operand.(type) {
			case int:
				words = append(words, k.V(one.register(operand)))
			case perPanel:
				words = append(words, operand(one))
			default:
				words = append(words, operand.(string))
			}
		}
		k.Emit("%s %s", name, strings.Join(words, ", "))
	})
}

func (k kernel) clear(register int) { k.op("XOR", register, register, register) }

func immediate(n int) string { return fmt.Sprint("$", n) }
