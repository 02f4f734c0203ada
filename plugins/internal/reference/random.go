package reference

import (
	"bytes"
	"crypto/sha256"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// A matrix's gain is the ratio of its output's RMS to its input's. In the layers it is 1, so activations stay
// sane at any depth. The head and the routers get more, to have clear favourites.
const (
	LayerGain  = 1
	ChoiceGain = 2
)

// Generator writes random weights. A tensor's values depend only on its name, shape and format. It ignores the errors
// of Out, whose Close reports them.
type Generator struct {
	Out *hf.Writer
	// DType is "BF16", "F16" or "F32".
	DType string
	// MXFP4 stores gpt-oss's experts in that format.
	MXFP4 bool
	// Quantized, if set, writes the layers' matrices that are not [model.Linear.Plain].
	Quantized func(model.Linear)
}

// Body writes every tensor but the output head. That includes an MTP head, if config.json names one.
func (g *Generator) Body(m *model.Model) {
	for _, l := range m.Embeddings() {
		g.Plain(l, g.DType, ChoiceGain)
	}
	if m.PerLayer != nil {
		g.Plain(m.PerLayer.Projection, g.DType, LayerGain)
		g.vector(m.PerLayer.Norm, 1)
	}
	g.vector(m.FinalNorm, 1)
	for i := range m.Layers {
		g.layer(&m.Layers[i], m.Hidden)
	}
	if h := m.MTP; h != nil {
		g.layer(&h.Layer, m.Hidden)
		for _, v := range []model.Vector{h.EmbeddingNorm, h.HiddenNorm, h.FinalNorm} {
			g.vector(v, 1)
		}
		if g.Quantized != nil {
			g.Quantized(h.Projection)
		} else {
			g.Plain(h.Projection, g.DType, LayerGain)
		}
	}
}

func (g *Generator) layer(layer *model.Layer, hidden int) {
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
			g.Plain(l, g.DType, ChoiceGain)
		case g.Quantized != nil && !l.Plain:
			g.Quantized(l)
		case l.Fused.Weight != "":
			g.fused(l)
		default:
			g.Plain(l, g.DType, LayerGain)
		}
	}
}

func (g *Generator) vector(v model.Vector, centre float32) {
	_ = g.Out.AddFloats(v.Name, g.DType, v.Shape(), Around(centre-v.Offset, v.Name, v.Size*max(v.Taps, 1)))
}

// fused writes the tensors that hold a matrix, if it is their first.
func (g *Generator) fused(l model.Linear) {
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
		_ = g.Out.Add(f.Weight+"_blocks", "U8", shape(f.Rows, blocks, hf.MXFP4Block/2), Noise(f.Weight))
		// The codes' RMS is near 3.
		scales, random := make([]byte, f.Experts*f.Rows*blocks), Noise(f.Weight+"_scales")
		for i := range scales {
			scales[i] = byte(127-math.Log2(3*math.Sqrt(float64(l.In)))) + byte(random.Uint64()&1)
		}
		_ = g.Out.Add(f.Weight+"_scales", "U8", shape(f.Rows, blocks), bytes.NewReader(scales))
	case f.Transposed:
		g.uniform(f.Weight, g.DType, shape(l.In, f.Rows), l.In, LayerGain)
	default:
		g.uniform(f.Weight, g.DType, shape(f.Rows, l.In), l.In, LayerGain)
	}
	if l.Bias {
		_ = g.Out.AddFloats(f.Bias, g.DType, shape(f.Rows), Around(0, f.Bias, max(f.Experts, 1)*f.Rows))
	}
}

// Plain writes a matrix of floats, and its bias.
func (g *Generator) Plain(l model.Linear, dtype string, gain float64) {
	g.uniform(l.Name+".weight", dtype, []int{l.Out, l.In}, l.In, gain)
	g.Bias(l, dtype, l.Out)
}

// uniform draws weights from 256 levels, which makes a large matrix a matter of looking bytes up.
func (g *Generator) uniform(name, dtype string, shape []int, inputs int, gain float64) {
	levels := make([]float32, 256)
	for i := range levels {
		levels[i] = float32((float64(i) - 127.5) / 128 * gain * math.Sqrt(3/float64(inputs)))
	}
	_ = g.Out.Add(name, dtype, shape, &levelReader{Noise(name), hf.EncodeFloats(dtype, levels)})
}

// Bias writes a matrix's bias, if it has one.
func (g *Generator) Bias(l model.Linear, dtype string, size int) {
	if l.Bias {
		_ = g.Out.AddFloats(l.Name+".bias", dtype, []int{size}, Around(0, l.Name+".bias", size))
	}
}

// Noise is a tensor's own endless stream of bytes.
func Noise(name string) *rand.ChaCha8 { return rand.NewChaCha8(sha256.Sum256([]byte(name))) }

// Around returns values within a half of centre.
func Around(centre float32, name string, size int) []float32 {
	values, random := make([]float32, size), Noise(name)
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
	picks := p[len(p)-len(p)/size:] // The elements overwrite these bytes only after they are read.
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
