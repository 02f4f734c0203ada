package main

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

const oddBytes, evenBytes = "K1", "K2"

// Weights are prefetched this many bytes ahead, first into the outer cache and then into L1.
const far, near = 8192, 512

// byteDecoder turns rings into the bytes of kernel.byteForms. A round is two positions, whose weights fill a vector.
type byteDecoder struct {
	target
	pipeline
	codebook exl3.Codebook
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
	decode := map[exl3.Codebook]func([2]string) (string, int){exl3.Mul1: d.mul1, exl3.MCG: d.mcg, exl3.ThreeInst: d.threeInst}[d.codebook]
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
			if unread := 16*words - end; unread == 8 && d.codebook == exl3.Mul1 {
				states[i] = d.compute(0, "VMOVAPS %s", d.middleBytes())
				d.add(0, "VPERMI2B %s, %s, %s", earlier, later, states[i])
			} else if unread > 0 {
				states[i] = d.compute(0, "VPSHRDW $%d, %s, %s", unread, earlier, later)
			}
		}
		weights, stage := decode(states)
		row, column := exl3.Place(2 * d.round)
		d.add(stage+1, "%s(%d, %s)", sides[column/8], row/2, weights)
	}
}

// scramble returns the low and the high halves of the states' 32-bit products.
func (d *byteDecoder) scramble(states string) (low, high string) {
	lowFactor, highFactor := d.constant(d.words(d.codebook.Multiplier())), d.constant(d.words(d.codebook.Multiplier()>>16))
	high, carried := d.compute(1, "VPMULLW %s, %s", highFactor, states), d.compute(1, "VPMULHUW %s, %s", lowFactor, states)
	return d.compute(1, "VPMULLW %s, %s", lowFactor, states), d.compute(2, "VPADDW %s, %s", carried, high)
}

// mul1 lets an average of averages stand for the sum of a product's four bytes.
func (d *byteDecoder) mul1(states [2]string) (weights string, stage int) {
	var pairs [2]string
	for i := range pairs {
		low, high := d.scramble(states[i])
		pairs[i] = d.compute(3, "VPAVGB %s, %s", low, high)
	}
	outer := d.compute(4, "VPBLENDMB %s, %s, %s", pairs[1], pairs[0], oddBytes)
	d.add(4, "VPERMT2B %s, %s, %s", pairs[1], d.middleBytes(), pairs[0])
	return d.compute(5, "VPAVGB %s, %s", outer, pairs[0]), 5
}

// middleBytes returns a permutation that does a double shift by 8. A real shift would compete for a port with the
// multiplies, which limit mul1.
func (d *byteDecoder) middleBytes() string {
	return d.constant(d.byteTable(func(i int) int { return i ^ 1 + i%2*d.Bytes() }))
}

func (d *byteDecoder) mcg(states [2]string) (weights string, stage int) {
	firstLow, firstHigh := d.scramble(states[0])
	secondLow, secondHigh := d.scramble(states[1])
	return d.compute(5, "VPAVGB %s, %s", d.floats(firstLow, secondLow), d.floats(firstHigh, secondHigh)), 5
}

// threeInst multiplies each tile's states apart, in 32 bits, as its addition carries from one half to the other.
func (d *byteDecoder) threeInst(states [2]string) (weights string, stage int) {
	all := func(value uint32) string { return d.Table(slices.Repeat([]uint32{value}, d.Bytes()/4)...) }
	var tiles [2]string
	for tile, take := range []string{"VPANDD " + all(0xffff), "VPSRLD $16"} {
		var products [2]string
		for i := range products {
			products[i] = d.compute(1, "%s, %s", take, states[i])
			d.add(1, "VPMULLD %s, %s, %[2]s", d.constant(all(d.codebook.Multiplier())), products[i])
			d.add(2, "VPADDD %s, %s, %[2]s", d.constant(all(exl3.ThreeInstAddend)), products[i])
		}
		tiles[tile] = d.floats(products[0], products[1])
	}
	// As a mask of words, oddBytes takes the odd ones.
	inner, outer := d.compute(6, "VPSHRDD $16, %s, %s", tiles[1], tiles[0]), d.compute(6, "VPBLENDMW %s, %s, %s", tiles[1], tiles[0], oddBytes)
	return d.compute(7, "VPAVGB %s, %s", inner, outer), 7
}

// floats interleaves the values of two vectors of halves, as bytes. The exponent and the top of the mantissa look up a half's size.
func (d *byteDecoder) floats(first, second string) string {
	table := func(at func(i int) int) string { return d.constant(d.byteTable(at)) }
	sizes := halfSizes()
	lower, upper := table(func(i int) int { return sizes[i] }), table(func(i int) int { return sizes[64+i] })
	values, negative := d.compute(3, "VPSRLW $%d, %s", halfDropped, first), d.name("m")
	d.add(3, "VPMULTISHIFTQB %s, %s, %s, %s", second, table(func(i int) int { return i%8/2*16 + halfDropped }), oddBytes, values)
	d.add(3, "VPSHUFB %s, %s, %s, %s", table(func(i int) int { return i%16 | 1 }), first, evenBytes, second)
	d.add(4, "VPERMI2B %s, %s, %s\nVPMOVB2M %s, %s", upper, lower, values, second, negative)
	d.add(5, "VPSUBB %s, %s, %s, %[1]s", values, d.constant(d.words(0)), negative)
	return values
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
