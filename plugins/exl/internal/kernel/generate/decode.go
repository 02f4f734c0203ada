package main

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

const oddBytes, evenBytes = "K1", "K2"

// Weights are asked into the outer cache that far before their use, and then into the nearest.
const far, near = 8192, 512

// byteDecoder turns rings into the bytes of kernel.byteForms. A round is two positions, whose weights fill a vector.
type byteDecoder struct {
	target
	pipeline
	book exl3.Codebook
	// constants has the tables that the first registers hold.
	constants []string
}

func (d *byteDecoder) constant(table string) string {
	if !slices.Contains(d.constants, table) {
		d.constants = append(d.constants, table)
	}
	return d.V(slices.Index(d.constants, table))
}

// ring walks an eighth of each ring at SI.
func (d *byteDecoder) ring(rate exl3.Rate) {
	earlier, words := "", 0
	later := d.compute(0, "VPERMD %d(SI), %s", (int(rate)-1)*d.Bytes(), d.compute(0, "VMOVUPS %s", d.rotation()))
	for d.round = range 16 {
		var states [2]string
		for i := range states {
			end := rate.End(2*d.round + i)
			if end > 16*words {
				d.add(0, "PREFETCHT0 %d(SI)\nPREFETCHT2 %d(SI)", near+words*d.Bytes(), far+words*d.Bytes())
				earlier, later, words = later, d.compute(0, "VMOVUPS %d(SI)", words*d.Bytes()), words+1
			}
			states[i] = later
			if unread := 16*words - end; unread > 0 {
				states[i] = d.compute(0, "VPSHRDW $%d, %s, %s", unread, earlier, later)
			}
		}
		decode := d.sumHalves
		if d.book == exl3.Mul1 {
			decode = d.sumBytes
		}
		weights, stage := decode(d.scramble(states[0]), d.scramble(states[1]))
		row, column := exl3.Place(2 * d.round)
		d.add(stage+1, "%s(%d, %s)", sides[column/8], row/2, weights)
	}
}

// scramble returns the low and the high half of a state's 32-bit product.
func (d *byteDecoder) scramble(state string) [2]string {
	lowFactor, highFactor := d.constant(d.words(d.book.Multiplier())), d.constant(d.words(d.book.Multiplier()>>16))
	high, carried := d.compute(1, "VPMULLW %s, %s", highFactor, state), d.compute(1, "VPMULHUW %s, %s", lowFactor, state)
	low := d.compute(1, "VPMULLW %s, %s", lowFactor, state)
	d.add(2, "VPADDW %s, %s, %[2]s", carried, high)
	if d.book == exl3.ThreeInst {
		addend, carry := d.constant(d.words(exl3.ThreeInstAddend)), d.name("m")
		d.add(2, `
			VPADDW %[1]s, %[2]s, %[2]s
			VPCMPUW $1, %[1]s, %[2]s, %[3]s
			VPADDW %[4]s, %[5]s, %[5]s
			VPADDW %[6]s, %[5]s, %[3]s, %[5]s`, addend, low, carry, d.words(exl3.ThreeInstAddend>>16), high, d.words(1))
	}
	return [2]string{low, high}
}

// sumBytes is for mul1. An average of averages stands for the sum of four bytes.
func (d *byteDecoder) sumBytes(first, second [2]string) (weights string, stage int) {
	a, b := d.compute(3, "VPAVGB %s, %s", first[0], first[1]), d.compute(3, "VPAVGB %s, %s", second[0], second[1])
	swap, kept := d.constant(d.byteTable(func(i int) int { return i%16 ^ 1 })), d.compute(4, "VMOVAPS %s", a)
	d.add(4, "VPSHUFB %s, %s, %s, %s\nVPSHUFB %[1]s, %[5]s, %[6]s, %[2]s", swap, b, oddBytes, a, kept, evenBytes)
	return d.compute(5, "VPAVGB %s, %s", a, b), 5
}

// sumHalves is for mcg and 3inst, whose halves are floats. An exponent and the top of a mantissa look up a half's size.
func (d *byteDecoder) sumHalves(first, second [2]string) (weights string, stage int) {
	sizes := halfSizes()
	lower, upper := d.constant(d.byteTable(func(i int) int { return sizes[i] })), d.constant(d.byteTable(func(i int) int { return sizes[64+i] }))
	index, top := d.constant(d.byteTable(func(i int) int { return i%8/2*16 + halfDropped })), d.constant(d.byteTable(func(i int) int { return i%16 | 1 }))
	var values [2]string
	for i := range values {
		value, negative := d.compute(3, "VPSRLW $%d, %s", halfDropped, first[i]), d.name("m")
		d.add(3, "VPMULTISHIFTQB %s, %s, %s, %s", second[i], index, oddBytes, value)
		d.add(3, "VPSHUFB %s, %s, %s, %s", top, first[i], evenBytes, second[i])
		d.add(4, "VPERMI2B %s, %s, %s\nVPMOVB2M %s, %s", upper, lower, value, second[i], negative)
		d.add(5, "VPSUBB %s, %s, %s, %[1]s", value, d.constant(d.words(0)), negative)
		values[i] = value
	}
	return d.compute(5, "VPAVGB %s, %s", values[0], values[1]), 5
}

// halfDropped is the number of a half's low bits that the lookup has no room for.
const halfDropped = 5

// halfSizes has 128 plus the size, in 64ths, of the halves of mcg and 3inst that share an index.
func halfSizes() (sizes [128]int) {
	for i := range sizes {
		middle := float16.Frombits(uint16(i<<halfDropped|1<<(halfDropped-1)) ^ 0x3b60)
		sizes[i] = 128 + int(math.RoundToEven(64*float64(middle.Float32())))
	}
	return sizes
}

func (t target) byteTable(at func(i int) int) string {
	table := make([]uint32, t.Bytes()/4)
	for i := range t.Bytes() {
		table[i/4] |= uint32(at(i)) << (i % 4 * 8)
	}
	return t.Table(table...)
}

