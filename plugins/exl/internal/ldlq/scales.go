package ldlq

import (
	"context"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// scales holds the padded input and output scales of a matrix. Weights divided by both have an RMS of about 1 in each
// block. A row or column of zeros has the scale 0.
type scales struct{ u, v []float64 }

// measureScales computes a matrix's scales. It stops early if ctx ends.
func measureScales(ctx context.Context, weight matrix) scales {
	s := scales{u: make([]float64, exl3.Pad(weight.columns)), v: make([]float64, exl3.Pad(weight.rows))}
	for j := 0; j < weight.rows && ctx.Err() == nil; j++ {
		row := weight.row(j)
		energy := dot(row, row)
		if energy == 0 {
			continue
		}
		s.v[j] = math.Sqrt(energy)
		for i, value := range row {
			s.u[i] += float64(value) * float64(value) / energy
		}
	}
	for i, energy := range s.u {
		s.u[i] = math.Sqrt(energy)
	}
	s.fillBlocks(ctx, weight)
	return s
}

// fillBlocks gives each block of inputs, and then of outputs, an RMS of 1. One with padding or other zeros would
// leave much of the codebook's range unused.
func (s scales) fillBlocks(ctx context.Context, weight matrix) {
	inverse := make([]float64, weight.columns)
	for i := range inverse {
		inverse[i] = reciprocal(s.u[i])
	}
	across := len(s.u) / block
	energies := make([]float64, len(s.v)/block*across)
	for j := 0; j < weight.rows && ctx.Err() == nil; j++ {
		factor, sums := reciprocal(s.v[j]), energies[j/block*across:]
		for i, value := range weight.row(j) {
			x := float64(value) * inverse[i] * factor
			sums[i/block] += x * x / (block * block)
		}
	}
	inputs := make([]float64, across)
	for at, energy := range energies {
		inputs[at%across] += energy
	}
	for i := range s.u {
		s.u[i] *= math.Sqrt(inputs[i/block])
	}
	for j := range s.v {
		var sum, live float64
		for p, energy := range energies[j/block*across:][:across] {
			if inputs[p] > 0 {
				sum, live = sum+energy/inputs[p], live+1
			}
		}
		s.v[j] *= math.Sqrt(sum * reciprocal(live))
	}
}

// round returns the scales as stored, for weights that are to have that RMS. Both get the same greatest
// value, which leaves most of half precision's range to each.
func (s scales) round(spread float64, uSigns, vSigns []float32) (u, v []float32) {
	uMost, vMost := slices.Max(s.u), slices.Max(s.v)
	most := math.Sqrt(uMost * vMost / spread)
	return halves(s.u, most*reciprocal(uMost), uSigns), halves(s.v, most*reciprocal(vMost), vSigns)
}

// halves rounds scales to finite FP16 values. If one rounds to 0, so do its weights.
func halves(sizes []float64, factor float64, signs []float32) []float32 {
	const greatest = 65504
	rounded := make([]float32, len(sizes))
	for i, size := range sizes {
		rounded[i] = signs[i] * float16.Fromfloat32(float32(min(size*factor, greatest))).Float32()
	}
	return rounded
}

// reciprocal returns 1/x, or 0 if x is 0.
func reciprocal(x float64) float64 {
	if x == 0 {
		return 0
	}
	return 1 / x
}
