package testmodel

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/reference"
)

// generator writes random tensors. It ignores write errors, which the writer's Close reports.
type generator struct {
	Options
	out    *checkpoint.Writer
	floats reference.Generator
	// count is the number of quantized matrices so far.
	count int
}

func writeRandom(dir string, m *model.Model, o Options) error {
	g := generator{Options: o, out: &checkpoint.Writer{Dir: dir, ShardBytes: o.ShardBytes, Unaligned: o.Unaligned}}
	g.floats = reference.Generator{Out: &g.out.Writer, DType: cmp.Or(o.DType, "BF16"), MXFP4: o.MXFP4}
	quantized := len(o.Rates) > 0
	if quantized {
		g.floats.Quantized = g.quantizeAtNextRate
	}
	g.floats.Body(m)
	switch {
	case quantized && o.HeadRate != 0:
		g.quantized(m.Head, o.HeadRate, reference.ChoiceGain, false)
	case quantized:
		g.floats.Plain(model.Linear{Name: m.Head.Name, In: exl3.Pad(m.Head.In), Out: exl3.Pad(m.Head.Out)}, "F16", reference.ChoiceGain)
	case !m.Tied:
		g.floats.Plain(m.Head, g.floats.DType, reference.ChoiceGain)
	}
	return g.out.Close()
}

func (g *generator) quantizeAtNextRate(l model.Linear) {
	legacy := g.LegacySigns && (strings.HasSuffix(l.Name, "o_proj") || strings.HasSuffix(l.Name, "down_proj"))
	g.quantized(l, g.Rates[g.count%len(g.Rates)], reference.LayerGain, legacy)
	g.count++
}

func (g *generator) quantized(l model.Linear, rate exl3.Rate, gain float64, legacy bool) {
	in, out := exl3.Pad(l.In), exl3.Pad(l.Out)
	name := l.Name + ".trellis"
	_ = g.out.Add(name, "I16", []int{in / exl3.Side, out / exl3.Side, rate.TileBytes() / 2}, reference.Noise(name))
	g.scales(l.Name+".su", in, gain/math.Sqrt(float64(l.In)), legacy) // the codebooks' RMS is near 1
	g.scales(l.Name+".sv", out, 1, legacy)
	if g.Codebook != exl3.ThreeInst {
		marker := binary.LittleEndian.AppendUint32(nil, g.Codebook.Multiplier())
		_ = g.out.Add(l.Name+"."+g.Codebook.String(), "I32", nil, bytes.NewReader(marker))
	}
	g.floats.Bias(l, "F16", out)
}

func (g *generator) scales(signs string, size int, magnitude float64, legacy bool) {
	if legacy {
		_ = g.out.Add(signs, "I16", []int{size / 16}, reference.Noise(signs))
		return
	}
	values, random := reference.Around(1, signs+"h", size), reference.Noise(signs)
	for i := range values {
		values[i] *= float32(magnitude) * (1 - 2*float32(random.Uint64()&1))
	}
	_ = g.out.AddFloats(signs+"h", "F16", []int{size}, values)
}
