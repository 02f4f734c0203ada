package testmodel

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// A matrix's gain is the ratio of its output's RMS to its input's. In the layers it is 1, so activations stay
// sane at any depth. The head and the routers get more, to have clear favourites.
const (
	layerGain  = 1
	choiceGain = 2
)

// generator leaves the faults of its writer to Close.
type generator struct {
	Options
	out *checkpoint.Writer
	// turn counts the quantized matrices.
	turn int
}

func writeRandom(dir string, m *model.Model, o Options) error {
	o.DType = cmp.Or(o.DType, "BF16")
	g := generator{Options: o, out: &checkpoint.Writer{Dir: dir, ShardBytes: o.ShardBytes, Unaligned: o.Unaligned}}
	for _, l := range m.Embeddings() {
		g.plain(l, o.DType, choiceGain)
	}
	if m.PerLayer != nil {
		g.plain(m.PerLayer.Projection, o.DType, layerGain)
		g.vector(m.PerLayer.Norm, 1)
	}
	g.vector(m.FinalNorm, 1)
	for i := range m.Layers {
		g.layer(&m.Layers[i], m.Hidden)
	}
	switch quantized := len(o.Rates) > 0; {
	case quantized && o.HeadRate != 0:
		g.quantized(m.Head, o.HeadRate, choiceGain, false)
	case quantized:
		g.plain(model.Linear{Name: m.Head.Name, In: exl3.Pad(m.Head.In), Out: exl3.Pad(m.Head.Out)}, "F16", choiceGain)
	case !m.Tied:
		g.plain(m.Head, o.DType, choiceGain)
	}
	return g.out.Close()
}

func (g *generator) layer(layer *model.Layer, hidden int) {
	centres := map[model.Vector]float32{}
	if d := layer.DeltaNet; d != nil {
		// A state that fades over about 30 tokens lets a test see what was done to it long before.
		centres = map[model.Vector]float32{d.ALog: -2.5, d.DtBias: -1, d.Convolution: 0}
	}
	if a := layer.Attention; a != nil && a.Scale == 1 {
		// Gemma 4 leaves the scaling to these.
		centres[a.QueryNorm], centres[a.KeyNorm] = 0.4, 0.4
	}
	if layer.MoE != nil {
		centres[layer.MoE.ChoiceBias], centres[layer.MoE.RouterNorm] = 0, float32(math.Sqrt(float64(hidden)))
	}
	for _, v := range layer.Vectors() {
		centre, ok := centres[v]
		if !ok {
			centre = 1
		}
		g.vector(v, centre)
	}
	for _, l := range layer.Linears() {
		switch {
		case layer.MoE != nil && l == layer.MoE.Router:
			g.plain(l, g.DType, choiceGain)
		case len(g.Rates) > 0 && !l.Plain:
			g.quantized(l, g.Rates[g.turn%len(g.Rates)], layerGain, g.LegacySigns && (strings.HasSuffix(l.Name, "o_proj") || strings.HasSuffix(l.Name, "down_proj")))
			g.turn++
		case l.Fused.Weight != "":
			g.fused(l)
		default:
			g.plain(l, g.DType, layerGain)
		}
	}
}

func (g *generator) vector(v model.Vector, centre float32) {
	_ = g.out.AddFloats(v.Name, g.DType, v.Shape(), around(centre-v.Offset, v.Name, v.Size*max(v.Taps, 1)))
}

// fused writes the tensors that hold a matrix, if it is their first.
func (g *generator) fused(l model.Linear) {
	f := l.Fused
	if f.Expert > 0 || f.First > 0 {
		return
	}
	var experts []int
	if f.Experts > 0 {
		experts = []int{f.Experts}
	}
	shape := func(sizes ...int) []int { return slices.Concat(experts, sizes) }
	switch blocks := l.In / hf.MXFP4Block; {
	case f.Transposed && g.MXFP4:
		_ = g.out.Add(f.Weight+"_blocks", "U8", shape(f.Rows, blocks, hf.MXFP4Block/2), noise(f.Weight))
		// The codes' RMS is near 3.
		scales, random := make([]byte, f.Experts*f.Rows*blocks), noise(f.Weight+"_scales")
		for i := range scales {
			scales[i] = byte(127-math.Log2(3*math.Sqrt(float64(l.In)))) + byte(random.Uint64()&1)
		}
		_ = g.out.Add(f.Weight+"_scales", "U8", shape(f.Rows, blocks), bytes.NewReader(scales))
	case f.Transposed:
		g.uniform(f.Weight, g.DType, shape(l.In, f.Rows), l.In, layerGain)
	default:
		g.uniform(f.Weight, g.DType, shape(f.Rows, l.In), l.In, layerGain)
	}
	if l.Bias {
		_ = g.out.AddFloats(f.Bias, g.DType, shape(f.Rows), around(0, f.Bias, max(f.Experts, 1)*f.Rows))
	}
}

func (g *generator) plain(l model.Linear, dtype string, gain float64) {
	g.uniform(l.Name+".weight", dtype, []int{l.Out, l.In}, l.In, gain)
	g.bias(l, dtype, l.Out)
}

// uniform draws weights from 256 levels, which makes a large matrix a matter of looking bytes up.
func (g *generator) uniform(name, dtype string, shape []int, inputs int, gain float64) {
	levels := make([]float32, 256)
	for i := range levels {
		levels[i] = float32((float64(i) - 127.5) / 128 * gain * math.Sqrt(3/float64(inputs)))
	}
	_ = g.out.Add(name, dtype, shape, &levelReader{noise(name), checkpoint.EncodeFloats(dtype, levels)})
}

func (g *generator) quantized(l model.Linear, rate exl3.Rate, gain float64, legacy bool) {
	in, out := exl3.Pad(l.In), exl3.Pad(l.Out)
	name := l.Name + ".trellis"
	_ = g.out.Add(name, "I16", []int{in / exl3.Side, out / exl3.Side, rate.TileBytes() / 2}, noise(name))
	g.scales(l.Name+".su", in, gain/math.Sqrt(float64(l.In)), legacy) // the codebooks' RMS is near 1
	g.scales(l.Name+".sv", out, 1, legacy)
	if g.Codebook != exl3.ThreeInst {
		marker := binary.LittleEndian.AppendUint32(nil, g.Codebook.Multiplier())
		_ = g.out.Add(l.Name+"."+g.Codebook.String(), "I32", nil, bytes.NewReader(marker))
	}
	g.bias(l, "F16", out)
}

func (g *generator) scales(signs string, size int, magnitude float64, legacy bool) {
	if legacy {
		_ = g.out.Add(signs, "I16", []int{size / 16}, noise(signs))
		return
	}
	values, random := around(1, signs+"h", size), noise(signs)
	for i := range values {
		values[i] *= float32(magnitude) * (1 - 2*float32(random.Uint64()&1))
	}
	_ = g.out.AddFloats(signs+"h", "F16", []int{size}, values)
}

func (g *generator) bias(l model.Linear, dtype string, size int) {
	if l.Bias {
		_ = g.out.AddFloats(l.Name+".bias", dtype, []int{size}, around(0, l.Name+".bias", size))
	}
}

// noise is a tensor's own endless stream of bytes.
func noise(name string) *rand.ChaCha8 { return rand.NewChaCha8(sha256.Sum256([]byte(name))) }

// around returns values within a half of centre.
func around(centre float32, name string, size int) []float32 {
	values, random := make([]float32, size), noise(name)
	for i := range values {
		values[i] = centre + float32(int8(random.Uint64()))/256
	}
	return values
}

// levelReader turns each random byte into one of 256 encoded elements. It must be read in whole elements.
type levelReader struct {
	random io.Reader
	levels []byte
}

func (r *levelReader) Read(p []byte) (int, error) {
	size := len(r.levels) / 256
	picks := p[len(p)-len(p)/size:] // the elements catch up with them only at the end
	n, err := r.random.Read(picks)
	for i, pick := range picks[:n] {
		if size == 2 { // much faster than a call to copy
			*(*[2]byte)(p[2*i:]) = [2]byte(r.levels[2*int(pick):])
		} else {
			*(*[4]byte)(p[4*i:]) = [4]byte(r.levels[4*int(pick):])
		}
	}
	return n * size, err
}
