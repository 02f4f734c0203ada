package main

import "fmt"

// packedTile is the number of queries whose sums for a panel fill three quarters of the registers.
func (t target) packedTile() int { return 3 * t.lanes() / 4 }

// panel is the size of two vectors.
func (t target) panel() int { return 2 * t.Bytes() }

// packKeys transposes four cells by eight elements at a time.
func (t target) packKeys(f format) string {
	const scales = 8
	return t.walk("packKeys"+f.name, func() {
		t.Emit(`
			MOVQ pass_at(AX), CX
			ANDQ $%d, CX
			LEAQ (SI)(CX*4), SI
			MOVQ pass_at(AX), DX
			SUBQ CX, DX
			IMULQ pass_width(AX), DX
			LEAQ (SI)(DX*4), SI`, 2*t.lanes()-1)
		t.eachStep(f, func() {
			for cell := range cellsPerPass {
				t.narrow().prepare(f, cell, scales+cell)
			}
			for element := 0; element < f.elements; element += 8 {
				for cell := range cellsPerPass {
					t.narrow().load(f, cell, element, scales+cell, cell)
				}
				t.Emit(`
					VUNPCKLPS Y1, Y0, Y4
					VUNPCKHPS Y1, Y0, Y5
					VUNPCKLPS Y3, Y2, Y6
					VUNPCKHPS Y3, Y2, Y7
					VUNPCKLPD Y6, Y4, Y0
					VUNPCKHPD Y6, Y4, Y1
					VUNPCKLPD Y7, Y5, Y2
					VUNPCKHPD Y7, Y5, Y3`)
				for i := range 4 {
					t.Emit("VMOVUPS X%d, %d(SI)\nVEXTRACTF128 $1, Y%[1]d, %[3]d(SI)", i, (element+i)*t.panel(), (element+i+4)*t.panel())
				}
			}
			t.Emit("ADDQ $%d, SI", f.elements*t.panel())
		})
	})
}

func (t target) packValues(f format) string {
	panelStride := scoreStride / 4 * t.panel()
	return t.walk("packValues"+f.name, func() {
		t.Emit("IMUL3Q $%d, pass_at(AX), CX\nADDQ CX, SI", t.panel())
		// A step is half a panel for F16 on AVX-512, and the next goes to the other half or to the next panel.
		halves := 4*f.elements < t.panel()
		if halves {
			t.Emit("MOVQ $%d, DX", t.Bytes())
		}
		t.eachStep(f, func() {
			for cell := range cellsPerPass {
				t.prepare(f, cell, 1)
				for v := range f.elements / t.lanes() {
					t.load(f, cell, v*t.lanes(), 1, 0)
					t.Emit("VMOVUPS %s, %d(SI)", t.V(0), v/2*panelStride+cell*t.panel()+v%2*t.Bytes())
				}
			}
			if halves {
				t.Emit("ADDQ DX, SI\nXORQ $%d, DX", t.Bytes()^(panelStride-t.Bytes()))
			} else {
				t.Emit("ADDQ $%d, SI", 4*f.elements/t.panel()*panelStride)
			}
		})
	})
}

// multiply adds the products of a panel's row, at that offset from SI, with each query's factor to the sums from first on.
func (t target) multiply(offset, first, queries int, factor func(query int) string) {
	row := 2 * t.packedTile()
	t.Emit("VMOVUPS %d(SI), %s\nVMOVUPS %d(SI), %s", offset, t.V(row), offset+t.Bytes(), t.V(row+1))
	for q := range queries {
		broadcast := t.V(row + 2 + q%2)
		t.Emit("VBROADCASTSS %s, %s", factor(q), broadcast)
		for half := range 2 {
			t.Emit("VFMADD231PS %s, %s, %s", broadcast, t.V(row+half), t.V(first+2*q+half))
		}
	}
}

// scorePacked has a cell in each lane, and adds the eight chains as score does. It takes two chains of half a tile at
// a time: with one chain of a whole tile, storing the sums takes a third of the time.
func (t target) scorePacked() string {
	sums, queries := t.packedTile(), t.packedTile()/2
	return t.Func("scorePacked"+t.Suffix(), "scores *float32 DI, queries *float32 R8, keys *float32 R9, spill *float32 DX, panels int R10, width int R11", func() {
		t.Emit("IMUL3Q $%d, R11, R11\npanel:\nLEAQ (R9)(R11*1), R12", t.panel())
		for half := range 2 {
			for pair, spilled := 0, 0; pair < 4; pair++ {
				t.Clear(0, 2*sums)
				t.Emit("MOVQ R9, SI\nMOVQ R8, BX\nhalf%dpair%d:", half, pair)
				for i, element := range []int{2 * pair, 2*pair + 1, 2*pair + 8, 2*pair + 9} {
					for line := 0; line < t.panel() && i%2 == half; line += 64 {
						t.Emit("PREFETCHT0 %d(SI)(R11*1)", element*t.panel()+line)
					}
					t.multiply(element*t.panel(), i%2*sums, queries, func(q int) string { return fmt.Sprintf("%d(BX)", 64*(half*queries+q)+4*element) })
				}
				t.Emit("ADDQ $%d, BX\nADDQ $%d, SI\nCMPQ SI, R12\nJB half%dpair%d", 64*t.packedTile(), 16*t.panel(), half, pair)
				for i := range sums {
					t.Emit("VADDPS %s, %s, %[2]s", t.V(sums+i), t.V(i))
				}
				for pairs := pair; pairs%2 == 1; pairs /= 2 {
					spilled--
					for i := range sums {
						t.Emit("VADDPS %d(DX), %s, %[2]s", (spilled*sums+i)*t.Bytes(), t.V(i))
					}
				}
				for i := range sums {
					if pair < 3 {
						t.Emit("VMOVUPS %s, %d(DX)", t.V(i), (spilled*sums+i)*t.Bytes())
					} else {
						t.Emit("VMOVUPS %s, %d(DI)", t.V(i), (half*queries+i/2)*scoreStride+i%2*t.Bytes())
					}
				}
				spilled++
			}
		}
		t.Emit("MOVQ R12, R9\nADDQ $%d, DI\nDECQ R10\nJNZ panel", t.panel())
	})
}

func (t target) weighPacked() string {
	return t.Func("weighPacked"+t.Suffix(), "sums *float32 DI, weights *float32 R8, values *float32 R9, cells int R10, width int R11", func() {
		t.Emit("SHLQ $2, R11\nLEAQ (DI)(R11*1), R12\nLEAQ (R8)(R10*4), R10\npanel:\nMOVQ R9, SI\nMOVQ R8, BX")
		t.Clear(0, 2*t.packedTile())
		t.Emit("cells:")
		for cell := range cellsPerPass {
			for line := 0; line < t.panel(); line += 64 {
				t.Emit("PREFETCHT0 %d(SI)", (cell+16)*t.panel()+line)
			}
			t.multiply(cell*t.panel(), 0, t.packedTile(), func(q int) string { return fmt.Sprintf("%d(BX)", q*scoreStride+4*cell) })
		}
		t.Emit("ADDQ $%d, SI\nADDQ $%d, BX\nCMPQ BX, R10\nJB cells\nMOVQ DI, AX", cellsPerPass*t.panel(), 4*cellsPerPass)
		for q := range t.packedTile() {
			t.Emit("VMOVUPS %s, (AX)\nVMOVUPS %s, %d(AX)\nADDQ R11, AX", t.V(2*q), t.V(2*q+1), t.Bytes())
		}
		t.Emit("ADDQ $%d, R9\nADDQ $%d, DI\nCMPQ DI, R12\nJB panel", scoreStride/4*t.panel(), t.panel())
	})
}
