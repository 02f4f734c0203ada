package main

import (
	"fmt"
	"strings"
)

// The parameters of kernel.pageMultiplier. Its sums have the stride of inputs, as scores become inputs.
const pageParameters = "sums *float32 DI, x *float32 BX, data *byte R8, scales *byte R9, offsets *int R10, pages int R11, steps int R12"

// Four vectors of sums for each query leave a register for its factor, and one for the cache's values.
const (
	pageQueries = 3
	firstFactor = 4 * pageQueries
	cached      = firstFactor + pageQueries
)

// pageRoutines writes attention's two products for each size of cached number, and returns their table.
func pageRoutines(t target) string {
	var table strings.Builder
	for _, e := range []element{float16, byteSize} {
		var keys, values []string
		for queries := 1; queries <= pageQueries; queries++ {
			keys, values = append(keys, t.scoreKeys(e, queries)), append(values, t.weighValues(e, queries))
		}
		fmt.Fprintf(&table, "%d: {[pageQueries]pageMultiplier{%s}, [pageQueries]pageMultiplier{%s}},\n",
			8*e.size, strings.Join(keys, ", "), strings.Join(values, ", "))
	}
	return "map[int]pageRoutines{\n" + table.String() + "}"
}

func pageSum(i int) string { return fmt.Sprintf("%d(DI)", i/4*inputStride+i%4*32) }

// scoreKeys stores a score for each token of each page.
func (t target) scoreKeys(e element, queries int) string {
	return t.Func(fmt.Sprint("score", queries, e.name), pageParameters, func() {
		t.Emit("MOVQ BX, R13\npage:\nMOVQ R13, BX")
		t.Clear(0, 4*queries)
		t.multiplyPage(e, queries, false)
		for i := range 4 * queries {
			if e == byteSize {
				t.Emit("VMULPS %d(DX), %s, %[2]s", i%4*32, t.V(i))
			}
			t.Emit("VMOVUPS %s, %s", t.V(i), pageSum(i))
		}
		t.Emit("ADDQ $%d, DI\nDECQ R11\nJNZ page", 4*pageTokens)
	})
}

// weighValues adds the weighted values of all pages to 32 sums.
func (t target) weighValues(e element, queries int) string {
	return t.Func(fmt.Sprint("weigh", queries, e.name), pageParameters, func() {
		for i := range 4 * queries {
			t.Emit("VMOVUPS %s, %s", pageSum(i), t.V(i))
		}
		t.Emit("page:")
		t.multiplyPage(e, queries, e == byteSize)
		t.Emit("DECQ R11\nJNZ page")
		for i := range 4 * queries {
			t.Emit("VMOVUPS %s, %s", t.V(i), pageSum(i))
		}
	})
}

// multiplyPage fetches the next page meanwhile, as the processor cannot guess where it lies.
func (t target) multiplyPage(e element, queries int, scaleSteps bool) {
	t.Emit(`
		MOVQ (R10), SI
		MOVQ 8(R10), AX
		ADDQ $8, R10
		SUBQ SI, AX
		LEAQ (R9)(SI*1), DX
		ADDQ R8, SI
		MOVQ R12, CX
		PREFETCHT0 (DX)(AX*1)
		PREFETCHT0 64(DX)(AX*1)
		step:
		PREFETCHT0 (SI)(AX*1)`)
	if scaleSteps {
		t.Emit("VBROADCASTSS (DX), %s\nADDQ $4, DX", t.V(cached))
	}
	for query := range queries {
		t.Emit("VBROADCASTSS %d(BX), %s", query*inputStride, t.V(firstFactor+query))
		if scaleSteps {
			t.Emit("VMULPS %s, %s, %[2]s", t.V(cached), t.V(firstFactor+query))
		}
	}
	for i := range 4 {
		t.load(e, i, t.V(cached))
		for query := range queries {
			t.Emit("VFMADD231PS %s, %s, %s", t.V(cached), t.V(firstFactor+query), t.V(4*query+i))
		}
	}
	t.Emit(`
		ADDQ $%d, SI
		ADDQ $4, BX
		DECQ CX
		JNZ step`, 4*t.stored(e))
}
