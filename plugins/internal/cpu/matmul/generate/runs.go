package main

// With AVX-512, one row goes through the blocks in the order in which they are stored. The lanes of a vector are a
// run of 16 blocks, which may reach into the next column. Each block's term is put aside, and then a panel's are added up.

import "fmt"

// streamAhead is the distance of prefetches, in bytes.
const streamAhead = 8192

// runsRoutine computes a panel. DI goes round the activations, from R15 to R14, and BX is at the run's terms.
func (k kernel) runsRoutine(name string) string {
	k.runs = true
	return k.Func(name, "out *float32 R8, scratch *float32 DX, weights *byte SI, blocks int CX, input *byte DI, period int R14", func() {
		k.Emit("ADDQ $%d, DX\nMOVQ DX, BX\nMOVQ DI, R15\nADDQ DI, R14", stashedVectors*k.Bytes())
		if k.dot != nil {
			k.superblockRuns()
			k.Emit("MOVQ R15, R14")
			k.addTerms(256+trailerScale, k.dotInput().blockBytes())
			return
		}
		k.Emit("MOVQ $%d, R9", k.bytes)
		k.pointAt(bases)
		k.eachRun(func() {
			k.prefetchStream(k.lanes() * k.bytes)
			k.block(k)
			k.advance(k.lanes() * k.bytes)
			k.wrap()
		})
		k.addTerms(k.input.scaleAt(), k.input.recordBytes())
	})
}

func (k kernel) eachRun(body func()) {
	k.Emit("run:")
	body()
	k.Emit("ADDQ $%d, BX\nDECQ CX\nJNZ run", k.Bytes())
}

func (k kernel) prefetchStream(bytes int) {
	for line := 0; line < bytes; line += 64 {
		k.Emit("PREFETCHT0 %d(SI)", streamAhead+line)
	}
}

func (k kernel) wrap() { k.Emit("CMPQ DI, R14\nCMOVQEQ R15, DI") }

// addTerms gives each lane a column again, four blocks at a time, with the activations' scales from R14.
// Meanwhile AX keeps memory busy with the next panel.
func (k kernel) addTerms(scaleAt, stride int) {
	const sums = 4
	k.Emit("MOVQ SI, AX\nMOVQ blocks+24(FP), CX\nMOVQ DX, SI\nLEAQ (CX*4), R9")
	k.pointAt(bases)
	k.clear(sums)
	k.Emit("terms:\nPREFETCHT0 %d(AX)\nPREFETCHT0 %d(AX)\nADDQ $128, AX", streamAhead, streamAhead+64)
	k.transpose(0, 0)
	for i := range 4 {
		if k.input.block == 8 {
			k.op("VADDPS", i, sums, sums)
		} else {
			k.op("VFMADD231PS.BCST", fmt.Sprintf("%d(R14)", i*stride+scaleAt), i, sums)
		}
		k.Emit("DECQ CX\nJZ done")
	}
	k.advance(16)
	k.Emit("ADDQ $%d, R14\nJMP terms\ndone:", 4*stride)
	k.op("VMOVUPS", sums, "(R8)")
}
