// Command generate writes the assembly of package graphhook into the current folder.
package main

import (
	"fmt"
	"log"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

// rows has the addresses of four rows from a register on. R12 is a row's bytes, and R13 three times that.
func rows(first string) [4]string {
	return [4]string{"(" + first + ")", fmt.Sprintf("(%s)(R12*1)", first), fmt.Sprintf("(%s)(R12*2)", first), fmt.Sprintf("(%s)(R13*1)", first)}
}

// total leaves the sums of four vectors' lanes in the first one's lower half.
func total(f *asm.File, first int) {
	f.Emit(`VHADDPS Y%[2]d, Y%[1]d, Y%[1]d
		VHADDPS Y%[4]d, Y%[3]d, Y%[3]d
		VHADDPS Y%[3]d, Y%[1]d, Y%[1]d
		VEXTRACTF128 $1, Y%[1]d, X%[2]d
		VADDPS X%[2]d, X%[1]d, X%[1]d`, first, first+1, first+2, first+3)
}

// deltaRule takes four rows at a time. It multiplies them by the key and the query, and then rewrites them.
func deltaRule(f *asm.File) {
	f.Emit(`SHLQ $2, R12
		LEAQ (R12)(R12*2), R13
		VXORPS Y12, Y12, Y12
		XORQ AX, AX
	overlap:
		VMOVUPS (R8)(AX*1), Y0
		VFMADD231PS (R9)(AX*1), Y0, Y12
		ADDQ $32, AX
		CMPQ AX, R12
		JLT overlap
		VEXTRACTF128 $1, Y12, X0
		VADDPS X0, X12, X12
		VHADDPS X12, X12, X12
		VHADDPS X12, X12, X12
	four:`)
	for i := range 8 {
		f.Emit("VXORPS Y%[1]d, Y%[1]d, Y%[1]d", i)
	}
	f.Emit("XORQ AX, AX\nMOVQ SI, BX\nread:\nVMOVUPS (R8)(AX*1), Y8\nVMOVUPS (R9)(AX*1), Y9")
	for i, row := range rows("BX") {
		f.Emit("VMOVUPS %s, Y10\nVFMADD231PS Y10, Y8, Y%d\nVFMADD231PS Y10, Y9, Y%d", row, i, 4+i)
	}
	f.Emit("ADDQ $32, BX\nADDQ $32, AX\nCMPQ AX, R12\nJLT read")
	total(f, 0)
	total(f, 4)
	f.Emit(`VFNMADD213PS (R10), X13, X0
		VMULPS X14, X0, X0
		VMULPS X13, X4, X4
		VFMADD231PS X12, X0, X4
		VMULPS X11, X4, X4
		VMOVUPS X4, (R11)
		VINSERTF128 $1, X0, Y0, Y0`)
	for i := range 4 {
		f.Emit("VPERMILPS $%d, Y0, Y%d", 0x55*i, 4+i)
	}
	f.Emit("XORQ AX, AX\nwrite:\nVMOVUPS (R8)(AX*1), Y8")
	for i, row := range rows("SI") {
		f.Emit("VMULPS %s, Y13, Y%[2]d\nVFMADD231PS Y8, Y%d, Y%[2]d", row, i, 4+i)
	}
	for i, row := range rows("DI") {
		f.Emit("VMOVUPS Y%d, %s", i, row)
	}
	f.Emit(`ADDQ $32, SI
		ADDQ $32, DI
		ADDQ $32, AX
		CMPQ AX, R12
		JLT write
		ADDQ R13, SI
		ADDQ R13, DI
		ADDQ $16, R10
		ADDQ $16, R11
		SUBQ $4, CX
		JGT four`)
}

func generate() *asm.Package {
	p := asm.NewPackage("graphhook")
	f := p.File("delta")
	f.Func("deltaRule", "from *float32 SI, to *float32 DI, key *float32 R8, query *float32 R9, values *float32 R10, out *float32 R11, "+
		"rows int CX, size int R12, decay float32 Y13, strength float32 Y14, scale float32 Y11", func() { deltaRule(f) })
	return p
}

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}
