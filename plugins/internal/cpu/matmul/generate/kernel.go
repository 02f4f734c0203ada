package main

import (
	"fmt"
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
	*state
}

type state struct {
	loops int
	// prefetched counts the lines that this block has asked for.
	prefetched int
}

func (k kernel) lanes() int { return k.Bytes() / 4 }

// vnni reports that four products of bytes go into a 32-bit sum at once. Otherwise two go into a 16-bit one.
func (k kernel) vnni() bool { return k.Set != isa.AVX2 }

// routines writes the kernel, and returns its entry in the table.
func (k kernel) routines(l loaders) string {
	name := "multiply" + strings.ReplaceAll(k.name, "_", "") + k.Suffix()
	k.Func(name, "rows *Row R14, count int R8, column int R15, weights *byte SI, stride int R9, blocks int CX, input *byte DI, scratch *byte DX", k.body)
	return fmt.Sprintf("%q: {%d, %d, %s, %s},\n", k.name, k.lanes(), k.input.blockBytes(), l.routine(k.input, k.vnni()), name)
}

func (k kernel) body() {
	columns := bases[:k.lanes()/4]
	// DX is at the first row's sums. R8 is past the last row's, and R14 past those of the last four that are whole.
	k.Emit(`
		ADDQ $%d, DX
		IMULQ $%d, R8
		MOVQ R8, R14
		ANDQ $%d, R14
		ADDQ DX, R8
		ADDQ DX, R14
		LEAQ (R9)(R9*2), R10`, stashedVectors*k.Bytes(), 2*k.Bytes(), -8*k.Bytes())
	for i, base := range slices.Concat(columns[1:], []string{"AX"}) {
		k.Emit("LEAQ (%s)(R9*4), %s", columns[i], base)
	}
	k.Clear(0, 1)
	k.eachRow(1, 0, func(r []row) { k.op("VMOVUPS", 0, r[0].floatSums()) })

	k.Emit("block:")
	k.block(k)
	k.prefetch(1, 1)
	k.Emit("ADDQ $%d, AX", k.lanes()*k.bytes)
	for _, base := range columns {
		k.Emit("ADDQ $%d, %s", k.bytes, base)
	}
	k.Emit(`
		DECQ CX
		JNZ block
		MOVQ rows+0(FP), R14
		TESTQ R14, R14
		JZ done`)
	k.eachRow(1, 0, func(r []row) {
		k.Emit(`
			MOVQ %d(R14), AX
			VMOVUPS %s, %s
			VMOVUPS %[3]s, (AX)(R15*4)
			ADDQ $%d, R14`, outOffset, r[0].floatSums(), k.V(0), rowBytes)
	})
	k.Emit("done:")
}

// row is one of the rows that a loop takes at once.
type row struct {
	kernel
	index, recordBytes int
	// sum is the first of its registers.
	sum int
}

func (r row) record(offset int) string { return fmt.Sprintf("%d(DI)", r.index*r.recordBytes+offset) }
func (r row) floatSums() string        { return fmt.Sprintf("%d(BX)", 2*r.index*r.Bytes()) }
func (r row) integerSums() string      { return fmt.Sprintf("%d(BX)", (2*r.index+1)*r.Bytes()) }

// eachRow loops over the rows, so many together while they last and then one by one. BX is at their sums, and DI at their records.
// One row's instructions wait for each other, so four rows together are an eighth faster on Zen 3.
func (k kernel) eachRow(together, recordBytes int, body func([]row)) {
	k.loops++
	loop := func(count int, label, end string) {
		var rows []row
		for i := range count {
			rows = append(rows, row{k, i, recordBytes, sum0 + i*4/together})
		}
		k.Emit("%s%d:", label, k.loops)
		body(rows)
		if recordBytes > 0 {
			k.Emit("ADDQ $%d, DI", count*recordBytes)
		}
		k.Emit(`
			ADDQ $%d, BX
			CMPQ BX, %s
			JB %s%d`, 2*count*k.Bytes(), end, label, k.loops)
	}
	k.Emit("MOVQ DX, BX")
	if together > 1 {
		k.Emit("CMPQ BX, R14\nJAE row%d", k.loops)
		loop(together, "rows", "R14")
		k.Emit("CMPQ BX, R8\nJAE end%d", k.loops)
	}
	loop(1, "row", "R8")
	if together > 1 {
		k.Emit("end%d:", k.loops)
	}
}

// prefetch asks for the next panel in the order of memory, up to that fraction of a block's share.
// The processor does not foresee the short runs of a panel's columns.
func (k kernel) prefetch(done, of int) {
	for ; 64*k.prefetched*of < k.lanes()*k.bytes*done; k.prefetched++ {
		k.Emit("PREFETCHT0 %d(AX)", 64*k.prefetched)
	}
}

// stash is the operand for one of the vectors that are put aside.
func (k kernel) stash(i int) string { return fmt.Sprintf("%d(DX)", (i-stashedVectors)*k.Bytes()) }

// repeat is the operand for a vector of those words, over and over.
func (k kernel) repeat(words ...uint32) string {
	return k.Table(slices.Repeat(words, k.lanes()/len(words))...)
}

func (k kernel) bytewise(b uint32) string { return k.repeat(b * 0x01010101) }

// op writes an instruction whose operands, in Go's order, are strings or the numbers of vector registers.
func (k kernel) op(name string, operands ...any) {
	var words []string
	for _, operand := range operands {
		if register, ok := operand.(int); ok {
			operand = k.V(register)
		}
		words = append(words, operand.(string))
	}
	if slices.Contains([]string{"AND", "OR", "XOR"}, name) {
		name = k.Logic(name)
	}
	k.Emit("%s %s", name, strings.Join(words, ", "))
}

func immediate(n int) string { return fmt.Sprint("$", n) }
