package main

import "fmt"

// row is one of the rows that a loop takes at once.
type row struct {
	kernel
	index, recordBytes int
	// sum is the first of its registers.
	sum int
}

func (r row) record(offset int) string { return fmt.Sprintf("%d(DI)", r.index*r.recordBytes+offset) }
func (r row) floatSums() string        { return fmt.Sprintf("%d(BX)", 2*r.index*r.Bytes()) }
func (r row) integerSums() string      { return fmt.Sprintf("%d(BX)", (2*r.index+1)*r.Bytes()) }

// eachRow loops over the rows, so many together while they last and then one by one. BX is at their sums, and DI at their records.
// One row's instructions wait for each other, so four rows together are an eighth faster on Zen 3.
func (k kernel) eachRow(together, recordBytes int, body func([]row)) {
	if k.single {
		k.Reuse("ROW", func() { body([]row{{k, 0, recordBytes, sum0}}) })
		k.Emit("ADDQ $%d, DI", recordBytes)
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
			JB %s%d`, 2*count*k.Bytes(), end, label, k.loops)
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
