package main

import "fmt"

// row is one of the rows that a loop takes at once.
type row struct {
	kernel
	index, recordBytes int
	// sum is the first of its registers.
	sum int
}

func (r row) floatSums() perPanel   { return r.vector(2*r.index, "BX") }
func (r row) integerSums() perPanel { return r.vector(2*r.index+1, "BX") }

// record is the operand for a word of the row's activations.
func (r row) record(offset int) string {
	return fmt.Sprintf("%d(DI)", r.spread(r.index*r.recordBytes+offset))
}

// spread is the room that bytes of a record take. In a run, each word of it is a vector.
func (k kernel) spread(bytes int) int {
	if k.runs {
		return bytes * k.lanes()
	}
	return bytes
}

// fill gives each lane its word of the record.
func (r row) fill(dst, offset int) {
	r.op(map[bool]string{false: "VPBROADCASTD", true: "VMOVUPS"}[r.runs], r.record(offset), dst)
}

// withWord writes an instruction of AVX-512 that takes each lane's word from the record.
func (r row) withWord(name string, offset, src, dst int) {
	if r.paired {
		r.Emit("VPBROADCASTD %s, %s", r.record(offset), r.V(spare0))
		r.op(name, r.V(spare0), src, dst)
		return
	}
	r.op(name+map[bool]string{false: ".BCST"}[r.runs], r.record(offset), src, dst)
}

// eachRow loops over the rows, so many together while they last and then one by one. BX is at their sums, and DI at their records.
// One row's instructions wait for each other, so four rows together are an eighth faster on Zen 3.
func (k kernel) eachRow(together, recordBytes int, body func([]row)) {
	if k.single {
		k.Reuse("ROW", func() { body([]row{{k, 0, recordBytes, sum0}}) })
		k.Emit("ADDQ $%d, DI", k.spread(recordBytes))
		return
	}
	k.loops++
	loop := func(count int, label, end string) {
		var rows []row
		for i := range count {
			rows = append(rows, row{k, i, recordBytes, sum0 + i*4/together})
		}
		k.Emit("%s%d:", label, k.loops)
		k.Reuse("ROWS", func() { body(rows) })
		if recordBytes > 0 {
			k.Emit("ADDQ $%d, DI", count*recordBytes)
		}
		k.Emit(`
			ADDQ $%d, BX
			CMPQ BX, %s
			JB %s%d`, 2*count*k.vectorBytes(), end, label, k.loops)
	}
	k.Emit("MOVQ DX, BX")
	if together > 1 {
		k.Emit("CMPQ BX, R14\nJAE row%d", k.loops)
		loop(together, "rows", "R14")
		k.Emit("CMPQ BX, R8\nJAE end%d", k.loops)
	}
	loop(1, "row", "R8")
	if together > 1 {
		k.Emit("end%d:", k.loops)
	}
}
