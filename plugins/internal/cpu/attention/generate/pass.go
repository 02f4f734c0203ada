package main

import "fmt"

// format is how the cache stores a step of a pass: the least number of elements that its widths are a multiple of.
type format struct {
	name            string
	elements, bytes int
}

var f16, q8, q4 = format{"F16", 16, 32}, format{"Q8", 32, 34}, format{"Q4", 32, 18}

// prepare loads the scale of the block at BX in a cell, if the format has one.
func (t target) prepare(f format, cell, scale int) {
	if f != f16 {
		half := fmt.Sprint(map[bool]string{false: "X", true: "Y"}[t.Wide()], scale)
		t.Emit("VPBROADCASTW (R%d)(BX*1), %s\nVCVTPH2PS %[2]s, %s", 8+cell, half, t.V(scale))
	}
}

// load converts a vector of a cell, which begins that many elements after BX. No format's numbers need rounding.
func (t target) load(f format, cell, element, scale, to int) {
	if f == f16 {
		t.Emit("VCVTPH2PS %d(R%d)(BX*1), %s", 2*element, 8+cell, t.V(to))
		return
	}
	t.Emit("VPMOVSXBD %d(R%d)(BX*1), %s", 2+element%(f.bytes-2), 8+cell, t.V(to))
	switch {
	case f == q4 && element < 16:
		t.Emit("VPSLLD $28, %s, %[1]s\nVPSRAD $28, %[1]s, %[1]s", t.V(to))
	case f == q4:
		t.Emit("VPSRAD $4, %s, %[1]s", t.V(to))
	}
	t.Emit("VCVTDQ2PS %s, %[1]s\nVMULPS %s, %[1]s, %[1]s", t.V(to), t.V(scale))
}

// eachStep runs the body with BX at each step of the cells' vectors.
func (t target) eachStep(f format, body func()) {
	t.Emit("XORL BX, BX\nstep:")
	body()
	t.Emit("ADDQ $%d, BX\nCMPQ BX, pass_bytes(AX)\nJB step", f.bytes)
}

// eachTile runs the body with DI at each tile's scores.
func (t target) eachTile(tile int, body func()) {
	t.Emit("MOVQ pass_tiles(AX), DX\ntile:")
	body()
	t.Emit("ADDQ $%d, DI\nDECQ DX\nJNZ tile", tile*scoreStride)
}

// score keeps the eight chains of a dot product in the lanes of a register.
func (t target) score(f format, tile int) string {
	const key, spare = 15, 12
	query := func(q, element int) string { return fmt.Sprintf("%d(SI)", 4*(element/16*16*tile+16*q+element%16)) }
	return t.walk(fmt.Sprint("score", tile, f.name), func() {
		t.eachTile(tile, func() {
			t.Clear(0, cellsPerPass*tile)
			t.eachStep(f, func() {
				if f != f16 {
					for cell := range cellsPerPass {
						t.prepare(f, cell, spare)
						for element := 0; element < f.elements; element += 8 {
							t.load(f, cell, element, spare, key)
							for q := range tile {
								t.Emit("VFMADD231PS %s, Y%d, Y%d", query(q, element), key, cellsPerPass*q+cell)
							}
						}
					}
				}
				for element := 0; f == f16 && element < f.elements; element += 8 {
					for q := range tile {
						t.Emit("VMOVUPS %s, Y%d", query(q, element), spare+q)
					}
					for cell := range cellsPerPass {
						t.load(f, cell, element, 0, key)
						for q := range tile {
							t.Emit("VFMADD231PS Y%d, Y%d, Y%d", spare+q, key, cellsPerPass*q+cell)
						}
					}
				}
				t.Emit("ADDQ $%d, SI", 4*f.elements*tile)
			})
			for q := range tile {
				first := cellsPerPass * q
				for _, pair := range [][2]int{{0, 1}, {2, 3}, {0, 2}} {
					t.Emit("VSHUFPS $0x88, Y%[2]d, Y%[1]d, Y15\nVSHUFPS $0xdd, Y%[2]d, Y%[1]d, Y%[1]d\nVADDPS Y15, Y%[1]d, Y%[1]d", first+pair[0], first+pair[1])
				}
				t.Emit("VEXTRACTF128 $1, Y%d, X15\nVADDPS X15, X%[1]d, X15\nVMOVUPS X15, %d(DI)", first, q*scoreStride)
			}
		})
	})
}

// weigh keeps 32 elements of each query's sum in registers, or the first 16 of an odd width.
func (t target) weigh(f format, tile int) string {
	const value, weights = 15, 12
	columns := func(elements int) {
		vectors := elements / t.lanes()
		sum := func(i int) string {
			return fmt.Sprint(i%vectors*t.Bytes(), [...]string{"(SI)", "(SI)(CX*1)", "(SI)(CX*2)"}[i/vectors])
		}
		for i := range tile * vectors {
			t.Emit("VMOVUPS %s, %s", sum(i), t.V(i))
		}
		for cell := range cellsPerPass {
			// With no register left for a scale, the last two of three queries share one for their weights.
			sharesRegister := f != f16 && tile == directTile
			t.prepare(f, cell, value-1)
			for v := range vectors {
				t.load(f, cell, v*t.lanes(), value-1, value)
				for q := range tile {
					weight := weights + q
					if sharesRegister {
						weight = weights + min(q, 1)
					}
					if v == 0 || sharesRegister && q > 0 {
						t.Emit("VBROADCASTSS %d(DI), %s", q*scoreStride+4*cell, t.V(weight))
					}
					t.Emit("VFMADD231PS %s, %s, %s", t.V(value), t.V(weight), t.V(q*vectors+v))
				}
			}
		}
		for i := range tile * vectors {
			t.Emit("VMOVUPS %s, %s", t.V(i), sum(i))
		}
		t.Emit("ADDQ $%d, SI", 4*elements)
	}
	return t.walk(fmt.Sprint("weigh", tile, f.name), func() {
		t.Emit("MOVQ pass_width(AX), CX\nSHLQ $2, CX")
		t.eachTile(tile, func() {
			if f != f16 {
				t.eachStep(f, func() { columns(32) })
			} else {
				t.Emit("XORL BX, BX\nTESTQ $64, CX\nJZ step")
				columns(16)
				t.Emit("ADDQ $32, BX\nCMPQ BX, pass_bytes(AX)\nJAE done\nstep:")
				columns(32)
				t.Emit("ADDQ $64, BX\nCMPQ BX, pass_bytes(AX)\nJB step\ndone:")
			}
			for range tile - 1 {
				t.Emit("ADDQ CX, SI")
			}
		})
	})
}
