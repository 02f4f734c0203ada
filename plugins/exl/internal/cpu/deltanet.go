package cpu

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/model"
)

type deltaNet struct {
	// Each has a row for each token.
	qkv, z, a, b, mixed []float32
}

// recur sets the update to a layer's Gated DeltaNet.
func (p *pass) recur(layer int) {
	d := p.Layers[layer].DeltaNet
	p.qkv, p.z, p.mixed = resize(p.qkv, batch*d.QKV.Out), resize(p.z, batch*d.Z.Out), resize(p.mixed, batch*d.Z.Out)
	p.a, p.b = resize(p.a, batch*d.ValueHeads), resize(p.b, batch*d.ValueHeads)
	p.multiply(len(p.tokens), p.normed,
		output{p.matrix(d.QKV), p.qkv}, output{p.matrix(d.Z), p.z}, output{p.matrix(d.A), p.a}, output{p.matrix(d.B), p.b})
	for i, t := range p.tokens {
		state := p.cache.states[layer][t.seq]
		if t.position == 0 {
			clear(state)
		}
		qkv, matrix, keys := row(p.qkv, i, d.QKV.Out), d.KeySize*d.ValueSize, d.KeyHeads*d.KeySize
		convolve(qkv, state[d.ValueHeads*matrix:], p.vector(d.Convolution))
		for head := range 2 * d.KeyHeads {
			unit(row(qkv, head, d.KeySize))
		}
		for head := range d.ValueHeads {
			at, keyHead := i*d.ValueHeads+head, head/(d.ValueHeads/d.KeyHeads)
			rate := math.Exp(float64(p.vector(d.ALog)[head])) * softplus(float64(p.a[at]+p.vector(d.DtBias)[head]))
			y := row(p.mixed, at, d.ValueSize)
			deltaRule(y, row(state, head, matrix), row(qkv, keyHead, d.KeySize), row(qkv[keys:], keyHead, d.KeySize),
				row(qkv[2*keys:], head, d.ValueSize), float32(math.Exp(-rate)), sigmoid(p.b[at]))
			p.set.Norm(y, y, p.vector(d.Norm), p.NormEpsilon)
		}
	}
	p.gate(len(p.tokens), d.Z.Out, p.z, p.mixed, model.Activation{Kind: model.SiLU})
	p.keepWanted(layer, p.z, d.Z.Out)
	p.multiply(len(p.tokens), p.z, output{p.matrix(d.Output), p.update})
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// convolve takes the last inputs of each channel, and adds x to them.
func convolve(x, last, weights []float32) {
	taps := len(weights) / len(x)
	for i := range x {
		inputs, sum := row(last, i, taps), float32(0)
		copy(inputs, inputs[1:])
		inputs[taps-1] = x[i]
		for tap, weight := range row(weights, i, taps) {
			sum += weight * inputs[tap]
		}
		x[i] = sum * sigmoid(sum)
	}
}

func unit(x []float32) {
	var squares float32
	for _, value := range x {
		squares += value * value
	}
	for i := range x {
		x[i] /= float32(math.Sqrt(float64(squares + model.UnitEpsilon)))
	}
}

func deltaRule(y, state, q, k, v []float32, decay, beta float32) {
	for j := range y {
		var recalled, sum float32
		for i := range k {
			state[i*len(y)+j] *= decay
			recalled += state[i*len(y)+j] * k[i]
		}
		for i := range k {
			state[i*len(y)+j] += k[i] * beta * (v[j] - recalled)
			sum += state[i*len(y)+j] * q[i]
		}
		y[j] = sum / float32(math.Sqrt(float64(len(q))))
	}
}
