package cuda

import (
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

// These sizes count floats. kernels/deltanet.cuh explains the layout.

func keyWidth(d *model.DeltaNet) int     { return powerOfTwo(max(d.KeySize, laneKeys)) }
func matrixFloats(d *model.DeltaNet) int { return d.ValueHeads * d.ValueSize * keyWidth(d) }
func ringRows(d *model.DeltaNet) int     { return d.Convolution.Taps - 1 + maxDraftTokens }
func ringWidth(d *model.DeltaNet) int    { return d.QKV.Out + 2*d.ValueHeads }

func convolvedWidth(d *model.DeltaNet) int {
	return exl3.Pad(2*d.KeyHeads*keyWidth(d) + d.ValueHeads*(2+d.ValueSize))
}

func convolvedBytes(d *model.DeltaNet, sequences int) int {
	return 4 * (batch + min(sequences, batch)*maxDraftTokens) * convolvedWidth(d)
}

// stateBytes is the size of a sequence's state in one layer, padded so that the next layer's matrices are aligned.
func stateBytes(d *model.DeltaNet) int { return 4 * exl3.Pad(matrixFloats(d)+ringRows(d)*ringWidth(d)) }

// runDeltaNet queues a layer's Gated DeltaNet, from its input projections through its output projection.
func (p *pass) runDeltaNet(layer *model.Layer, inputs products) product {
	d, z, width := layer.DeltaNet, inputs.each[3], exl3.Pad(layer.DeltaNet.Z.Out)
	inputs.each[3] = product{}
	p.dense.finish(finishing{products: inputs, scale: 1})
	r := recurrence{
		qkv: inputs.each[0], a: inputs.each[1], b: inputs.each[2], tokens: p.plan, spans: p.plan.Plus(p.spanList),
		convolution: p.vectors[d.Convolution.Name], aLog: p.vectors[d.ALog.Name], dtBias: p.vectors[d.DtBias.Name],
		states: p.states.entry(0).Plus(p.stateOffsets[d]), convolved: p.convolved, results: p.results, sequenceFloats: int64(p.states.size / 4),
		keyHeads: int32(d.KeyHeads), valueHeads: int32(d.ValueHeads), keySize: int32(d.KeySize), keyWidth: int32(keyWidth(d)), valueSize: int32(d.ValueSize),
		channels: int32(d.QKV.Out), taps: int32(d.Convolution.Taps), convolvedWidth: int32(convolvedWidth(d)), resultWidth: int32(width),
		unitEpsilon: model.UnitEpsilon,
	}
	driver.Launch(p.device, "convolve", tasks(2*d.KeyHeads+d.ValueHeads, p.tokens+p.spans*maxDraftTokens), r)
	driver.Launch(p.device, "recur", tasks(parts(matrixFloats(d), 32*laneKeys), p.spans), r)
	driver.Launch(p.device, "normParts", tasks(d.ValueHeads, p.tokens), norming{
		from: p.results, weights: p.vectors[d.Norm.Name], to: p.results,
		parts: r.valueHeads, size: r.valueSize, fromWidth: r.resultWidth, toWidth: r.resultWidth, toPartWidth: r.valueSize,
		epsilon: p.NormEpsilon, before: 1, after: 1,
	})
	return p.gate(z, p.rows(p.results, width), d.Output, model.Activation{Kind: model.SiLU})
}
