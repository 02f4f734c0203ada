package main

// walk writes a routine that takes a pass in AX. For each head of each four cells, which are at R8 to R11, it prefetches
// as much as the body reads, and runs that. SI and DI begin each four cells at the vectors and at the cells' scores.
func (t target) walk(name string, body func()) string {
	fetch := fourStreams
	if t.oneStream {
		fetch = oneStream
	}
	return t.Func(name+t.suffix, "p *pass AX", func() {
		t.Emit(`
			cells:
			MOVQ pass_at(AX), BX
			MOVQ pass_cells(AX), SI
			MOVQ pass_data(AX), DX`)
		for cell := range cellsPerPass {
			t.Emit("MOVQ %d(SI)(BX*8), R%d\nADDQ DX, R%[2]d", 8*cell, 8+cell)
		}
		fetch.begin(t)
		t.Emit(`
			MOVQ pass_vectors(AX), SI
			MOVQ pass_scores(AX), DI
			LEAQ (DI)(BX*4), DI
			MOVQ pass_heads(AX), CX
			MOVQ CX, pass_headsLeft(AX)
			head:`)
		fetch.head(t)
		body()
		t.Emit("MOVQ pass_headStride(AX), CX")
		for cell := range cellsPerPass {
			t.Emit("ADDQ CX, R%d", 8+cell)
		}
		t.Emit(`
			DECQ pass_headsLeft(AX)
			JNZ head
			MOVQ pass_at(AX), BX
			ADDQ $%d, BX
			MOVQ BX, pass_at(AX)
			CMPQ BX, pass_end(AX)
			JB cells`, cellsPerPass)
	})
}

// prefetcher has R12 to R15 to itself. It begins each four cells with BX at their place, SI at the offsets and DX at the data.
type prefetcher struct{ begin, head func(target) }

// fourStreams takes the same head of a cell in each quarter of the next block, which suits Zen 3.
var fourStreams = prefetcher{
	begin: func(t target) {
		t.Emit(`
			MOVQ pass_block(AX), CX
			LEAQ -1(CX), R12
			ANDQ BX, R12
			LEAQ (BX)(CX*1), DI
			SUBQ R12, DI
			LEAQ (SI)(DI*8), DI
			LEAQ (DI)(R12*2), DI`)
		for cell := range cellsPerPass {
			t.Emit("MOVQ (DI), R%d\nADDQ DX, R%[1]d\nLEAQ (DI)(CX*2), DI", 12+cell)
		}
	},
	head: func(t target) {
		t.Emit("XORL BX, BX\nfetch:")
		for cell := range cellsPerPass {
			t.Emit("PREFETCHT1 (R%d)(BX*1)", 12+cell)
		}
		t.Emit("ADDQ $64, BX\nCMPQ BX, pass_bytes(AX)\nJB fetch")
		for cell := range cellsPerPass {
			t.Emit("ADDQ pass_headStride(AX), R%d", 12+cell)
		}
	},
}

// oneStream takes the heads of four later cells in the order in which they lie, which suits Zen 5.
// R12 is at a head, R13 counts those left in its cell, and R14 is at the cell's offset.
var oneStream = prefetcher{
	begin: func(t target) {
		t.Emit(`
			MOVQ pass_ahead(AX), CX
			ADDQ BX, CX
			LEAQ -8(SI)(CX*8), R14
			XORL R13, R13
			MOVQ pass_bytes(AX), R15`)
	},
	head: func(t target) {
		t.Emit("MOVQ pass_headStride(AX), CX")
		for i := range cellsPerPass {
			t.Emit(`
				DECQ R13
				JG inCell%d
				ADDQ $8, R14
				MOVQ (R14), R12
				ADDQ pass_data(AX), R12
				MOVQ pass_heads(AX), R13
				inCell%[1]d:
				XORL BX, BX
				fetch%[1]d:
				PREFETCHT0 (R12)(BX*1)
				ADDQ $64, BX
				CMPQ BX, R15
				JB fetch%[1]d
				ADDQ CX, R12`, i)
		}
	},
}
