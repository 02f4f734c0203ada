package testmodel

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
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

func writeRandom(dir string, m *arch.Model, o Options) error {
	o.DType = cmp.Or(o.DType, "BF16")
	g := generator{Options: o, out: &checkpoint.Writer{Dir: dir, ShardBytes: o.ShardBytes, Unaligned: o.Unaligned}}
	g.plain(m.Embedding, o.DType, choiceGain)
	for _, norm := range m.Norms() {
		_ = g.out.AddFloats(norm.Name, o.DType, []int{norm.Size}, around(1-m.NormOffset, norm.Name, norm.Size))
	}
	for _, l := range m.Layers {
		g.inLayer(l.Query, false)
		g.inLayer(l.Key, false)
		g.inLayer(l.Value, false)
		g.inLayer(l.Output, o.LegacySigns)
		if l.Router != nil {
			g.plain(l.Router.Linear, o.DType, choiceGain)
		}
		for _, e := range l.Experts {
			g.inLayer(e.Gate, false)
			g.inLayer(e.Up, false)
			g.inLayer(e.Down, o.LegacySigns)
		}
	}
	switch quantized := len(o.Rates) > 0; {
	case quantized && o.HeadRate != 0:
		g.quantized(m.Head, o.HeadRate, choiceGain, false)
	case quantized:
		g.plain(arch.Linear{Name: m.Head.Name, In: exl3.Pad(m.Head.In), Out: exl3.Pad(m.Head.Out)}, "F16", choiceGain)
	case !m.Tied:
		g.plain(m.Head, o.DType, choiceGain)
	}
	return g.out.Close()
}

func (g *generator) inLayer(l arch.Linear, legacy bool) {
	if len(g.Rates) == 0 {
		g.plain(l, g.DType, layerGain)
		return
	}
	g.quantized(l, g.Rates[g.turn%len(g.Rates)], layerGain, legacy)
	g.turn++
}

func (g *generator) plain(l arch.Linear, dtype string, gain float64) {
	// Weights are uniform over 256 levels, which makes a large matrix a matter of looking bytes up.
	levels := make([]float32, 256)
	for i := range levels {
		levels[i] = float32((float64(i) - 127.5) / 128 * gain * math.Sqrt(3/float64(l.In)))
	}
	name := l.Name + ".weight"
	_ = g.out.Add(name, dtype, []int{l.Out, l.In}, &levelReader{noise(name), checkpoint.EncodeFloats(dtype, levels)})
	g.bias(l, dtype, l.Out)
}

func (g *generator) quantized(l arch.Linear, rate exl3.Rate, gain float64, legacy bool) {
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

func (g *generator) bias(l arch.Linear, dtype string, size int) {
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
