// Generate writes the assembly of package sample.
package main

import (
	"log"

	"github.com/tacho/tacho/plugins/internal/cpu/asm"
)

func main() {
	if err := generate().Write("."); err != nil {
		log.Fatal(err)
	}
}

// generate uses only AVX2, which scans a row as fast as the processor's cache delivers it.
func generate() *asm.Package {
	const greater = 0x1e // False for a NaN.
	p := asm.NewPackage("sample")
	f := p.File("scan")
	p.Go("// skipAVX2 moves *at to the first logit above the threshold, or to within 8 of n.")
	f.Func("skipAVX2", "logits *float32 SI, n int CX, at *int DI, threshold float32 Y0", func() {
		f.Emit(`MOVQ (DI), AX
			SUBQ $8, CX
			JMP test
			next:
			VMOVUPS (SI)(AX*4), Y1
			VCMPPS $%d, Y0, Y1, Y1
			VMOVMSKPS Y1, DX
			TESTL DX, DX
			JNE found
			ADDQ $8, AX
			test:
			CMPQ AX, CX
			JLE next
			JMP done
			found:
			BSFL DX, DX
			ADDQ DX, AX
			done:
			MOVQ AX, (DI)`, greater)
	})
	return p
}
