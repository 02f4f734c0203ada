package main

import "cmp"

// part is a run of weight registers whose products share a scale. On AVX2 they are summed in 16 bits, which may wrap on
// the way but not in the end: the products of a lane, less their correction, must fit.
type part struct {
	// first is the register that meets the group's activations 4 × step and on. The others follow.
	first, step, count int
	// scale is a register or an operand. Without one, it is 1.
	scale any
	// correction is the place in the record of what the sum begins with, or 0.
	correction int
}

// pass takes every row through the weights in the registers.
type pass struct {
	parts []part
	// first says that the block has no integer sums yet.
	first bool
	// finish, if set, takes a row's sums from their register, in place of storing them.
	finish func(row)
}

func (k kernel) multiply(p pass) {
	if k.transposesSums() {
		k.Reuse("ROW", func() { k.multiplySingle(p) })
		return
	}
	k.eachRow(4/len(p.parts), k.input.recordBytes(), func(rows []row) {
		k.addProducts(rows, p.parts)
		for _, r := range rows {
			r.scaleParts(p.parts)
			if !p.first {
				k.op("VPADDD", r.integerSums(), r.sum, r.sum)
			}
			if p.finish != nil {
				p.finish(r)
			} else {
				k.op("VMOVUPS", r.sum, r.integerSums())
			}
		}
	})
}

// addProducts leaves the sum of each row and part in a register of its own.
func (k kernel) addProducts(rows []row, parts []part) {
	broadcast := ""
	for n := range parts[0].count {
		for _, r := range rows {
			for i, part := range parts {
				weights, inputs, sum := part.first+n, r.record(4*(part.step+n)), r.sum+i
				if n == 0 && part.correction != 0 {
					r.fill(sum, part.correction)
				} else if n == 0 && k.vnni() {
					k.clear(sum)
				}
				if !k.Wide() && broadcast != inputs {
					k.op("VPBROADCASTD", inputs, spare0)
					broadcast = inputs
				}
				switch {
				case k.Wide():
					r.withWord("VPDPBUSD", 4*(part.step+n), weights, sum)
				case k.vnni():
					k.dotBytes(spare0, weights, sum)
				case n == 0 && part.correction == 0:
					k.op("VPMADDUBSW", spare0, weights, sum)
				default:
					k.op("VPMADDUBSW", spare0, weights, spare1)
					k.op("VPADDW", spare1, sum, sum)
				}
			}
		}
	}
}

// scaleParts adds the parts' sums, each times its scale, in 32 bits.
func (r row) scaleParts(parts []part) {
	for i, part := range parts {
		if !r.vnni() {
			r.op("VPMADDWD", cmp.Or(part.scale, any(r.repeat(0x00010001))), r.sum+i, r.sum+i)
		} else if part.scale != nil {
			r.op("VPMULLD", part.scale, r.sum+i, r.sum+i)
		}
	}
	if len(parts) > 1 {
		r.op("VPADDD", r.sum+1, r.sum, r.sum)
	}
}

// dotBytes is VPDPBUSD in its VEX encoding. Go's assembler has only the one that needs AVX-512.
func (k kernel) dotBytes(signed, unsigned, sum int) {
	prefix := 0xc4 | (^sum&8<<4|0x40|^signed&8<<2|0x02)<<8 | (^unsigned&15<<3|0x05)<<16 | 0x50<<24
	k.Emit("LONG $%#x; BYTE $%#x /* VPDPBUSD Y%d, Y%d, Y%d */", prefix, 0xc0|sum&7<<3|signed&7, signed, unsigned, sum)
}

// addScaled adds a block's integer sums to the floats. Mins, if set, puts the sum of the minimums into spare1 as a float.
func (r row) addScaled(sums any, scaleAt int, mins func(row)) {
	r.op("VCVTDQ2PS", sums, r.sum)
	r.op("VMULPS", blockScale, r.sum, r.sum)
	if mins != nil {
		mins(r)
		r.op("VFMADD231PS", minScale, spare1, r.sum)
	}
	if !r.runs {
		r.fill(spare0, scaleAt)
		r.op("VFMADD213PS", r.floatSums(), spare0, r.sum)
	}
	r.op("VMOVUPS", r.sum, r.floatSums())
}

// halfGroups is the parts of a group whose halves have a correction each.
func halfGroups(first, second any) []part {
	return []part{{count: 4, scale: first, correction: correctionAt}, {first: 4, step: 4, count: 4, scale: second, correction: correctionAt + 4}}
}
