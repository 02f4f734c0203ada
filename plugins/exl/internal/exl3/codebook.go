package exl3

import (
	"sync"

	"github.com/x448/float16"
)

// Codebook maps a 16-bit state to a weight.
type Codebook int

// The codebooks, oldest first.
const (
	ThreeInst Codebook = iota
	MCG
	Mul1
)

// Codebooks lists them all.
var Codebooks = []Codebook{ThreeInst, MCG, Mul1}

// ThreeInstAddend is what 3inst adds to its product.
const ThreeInstAddend = 64248484

// String is the name in checkpoints, and that of the marker tensor. 3inst has no marker.
func (c Codebook) String() string { return [...]string{"3inst", "mcg", "mul1"}[c] }

// Multiplier returns the constant that scrambles a state. The marker tensor holds it too.
func (c Codebook) Multiplier() uint32 { return [...]uint32{89226354, 0xCBAC1FED, 0x83DCD12D}[c] }

// Rates lists the rates that the codebook can have: 1 to 8 bits, and for mul1 also 1.5, 2.5 and 3.5.
func (c Codebook) Rates() []Rate {
	if c == Mul1 {
		return []Rate{2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16}
	}
	return []Rate{2, 4, 6, 8, 10, 12, 14, 16}
}

// mul1's value is an affine function of the sum of its product's bytes.
const (
	Mul1Slope  = 887.0 / (1 << 17)
	Mul1Offset = -452608.0 / (1 << 17)
)

// Values returns the weight for every state. Each is a half-precision number.
func (c Codebook) Values() *[1 << 16]float32 { return tables[c]() }

var tables = [...]func() *[1 << 16]float32{
	sync.OnceValue(ThreeInst.tabulate), sync.OnceValue(MCG.tabulate), sync.OnceValue(Mul1.tabulate),
}

func (c Codebook) tabulate() *[1 << 16]float32 {
	values := new([1 << 16]float32)
	for state := range values {
		values[state] = float16.Fromfloat32(c.unrounded(uint32(state))).Float32()
	}
	return values
}

func (c Codebook) unrounded(state uint32) float32 {
	p := c.Multiplier() * state
	switch c {
	case Mul1:
		return float32(p&255+p>>8&255+p>>16&255+p>>24)*Mul1Slope + Mul1Offset
	case ThreeInst:
		p += ThreeInstAddend
	}
	halves := p&0x8FFF8FFF ^ 0x3B603B60
	return float16.Frombits(uint16(halves)).Float32() + float16.Frombits(uint16(halves>>16)).Float32()
}
