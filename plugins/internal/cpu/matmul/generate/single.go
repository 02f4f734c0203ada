package main

// On AVX2, one row's product is bound by the count of instructions as much as by memory. So most types leave the weights as
// they are loaded, with 16 of one column in each half of a register, and transpose the sums, of which there are fewer.

// multiplySingle is a pass for one row. The integer sums stay in sum3.
func (k kernel) multiplySingle(p pass) {
	r := row{kernel: k, sum: sum0}
	for i, part := range p.parts {
		for run := 0; run < part.count; run += 4 {
			k.op("VBROADCASTI128", r.record(4*(part.step+run)), spare0)
			for column := part.first; column < part.first+4; column++ {
				k.op("VPMADDUBSW", spare0, column+run, column+run)
				if run > 0 {
					k.op("VPADDW", column+run, column, column)
				}
			}
		}
		k.sumColumns("VPADDW", sum0+i, part.first)
		if part.correction != 0 {
			k.op("VPBROADCASTD", r.record(part.correction), spare0)
			k.op("VPADDW", spare0, sum0+i, sum0+i)
		}
	}
	r.scaleParts(p.parts)
	r.endPass(p)
}

// multiplySigned is a pass for one row and signed bytes other than −128. The activations' signs move to the weights.
func (k kernel) multiplySigned(p pass, scale any) {
	r := row{kernel: k, sum: sum0}
	k.op("VMOVUPS", k.repeat(0x00010001), sum1)
	for half := range 2 {
		k.op("VBROADCASTI128", r.record(16*half), spare0)
		k.op("VPABSB", spare0, spare1)
		for column := range 4 {
			w := 4*half + column
			k.op("VPSIGNB", spare0, w, w)
			k.op("VPMADDUBSW", w, spare1, w)
			k.op("VPMADDWD", sum1, w, w)
			if half > 0 {
				k.op("VPADDD", w, column, column)
			}
		}
	}
	k.sumColumns("VPADDD", sum0, 0)
	if scale != nil {
		k.op("VPMULLD", scale, sum0, sum0)
	}
	r.endPass(p)
}

// sumColumns adds up the four words of each column in four registers, and gives dst a column in each lane.
func (k kernel) sumColumns(add string, dst, first int) {
	for pair := first; pair < first+4; pair += 2 {
		k.op("VPUNPCKLDQ", pair+1, pair, spare0)
		k.op("VPUNPCKHDQ", pair+1, pair, pair)
		k.op(add, spare0, pair, pair)
	}
	k.op("VPUNPCKLQDQ", first+2, first, spare0)
	k.op("VPUNPCKHQDQ", first+2, first, dst)
	k.op(add, spare0, dst, dst)
}

func (r row) endPass(p pass) {
	switch {
	case p.finish != nil:
		p.finish(r)
	case p.first:
		r.op("VMOVUPS", sum0, sum3)
	default:
		r.op("VPADDD", sum0, sum3, sum3)
	}
	r.Emit("ADDQ $%d, DI", r.input.recordBytes())
}
