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
		k.sumColumns(sum0+i, part.first)
		if part.correction != 0 {
			k.op("VPBROADCASTD", r.record(part.correction), spare0)
			k.op("VPADDW", spare0, sum0+i, sum0+i)
		}
	}
	r.scaleParts(p.parts)
	switch {
	case p.finish != nil:
		p.finish(r)
	case p.first:
		k.op("VMOVUPS", sum0, sum3)
	default:
		k.op("VPADDD", sum0, sum3, sum3)
	}
	k.Emit("ADDQ $%d, DI", k.input.recordBytes())
}

// sumColumns adds up the four words of each column in four registers, and gives dst a column in each lane.
func (k kernel) sumColumns(dst, first int) {
	for pair := first; pair < first+4; pair += 2 {
		k.op("VPUNPCKLDQ", pair+1, pair, spare0)
		k.op("VPUNPCKHDQ", pair+1, pair, pair)
		k.op("VPADDW", spare0, pair, pair)
	}
	k.op("VPUNPCKLQDQ", first+2, first, spare0)
	k.op("VPUNPCKHQDQ", first+2, first, dst)
	k.op("VPADDW", spare0, dst, dst)
}
