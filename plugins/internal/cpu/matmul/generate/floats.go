package main

var (
	f16 = format{"F16", 8, 16, input{block: 8}, false, func(k kernel) {
		k.transpose(4, 0)
		for i := range 4 {
			k.halves(2*i, 2*i+1, 4+i)
		}
		k.multiplyFloats()
	}, nil}
	bf16 = format{"BF16", 8, 16, input{block: 8}, false, func(k kernel) {
		k.transpose(4, 0)
		for i := range 4 {
			k.op("VPSLLD", "$16", 4+i, 2*i)
			k.op("AND", k.repeat(0xffff0000), 4+i, 2*i+1)
		}
		k.multiplyFloats()
	}, nil}
	f32 = format{"F32", 8, 32, input{block: 8}, false, func(k kernel) {
		k.transpose(0, 0)
		k.transpose(4, 16)
		k.multiplyFloats()
	}, nil}
)

// multiplyFloats sums a block's products apart, so that the next block need not wait for them.
func (k kernel) multiplyFloats() {
	k.eachRow(4, k.input.recordBytes(), func(rows []row) {
		for i := range 8 {
			name := "VFMADD231PS"
			if i == 0 {
				name = "VMULPS"
			}
			for _, r := range rows {
				if k.Wide() {
					r.withWord(name, 4*i, i, r.sum)
				} else {
					k.op("VBROADCASTSS", r.record(4*i), spare0)
					k.op(name, spare0, i, r.sum)
				}
			}
		}
		for _, r := range rows {
			if !k.runs {
				k.op("VADDPS", r.floatSums(), r.sum, r.sum)
			}
			k.op("VMOVUPS", r.sum, r.floatSums())
		}
	})
}
