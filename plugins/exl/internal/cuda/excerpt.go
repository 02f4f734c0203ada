package cuda

import (
	"bytes"
	"io"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// An excerpt has more experts than a warp has lanes, and a window that a short prompt outgrows.
const excerptVocab, excerptExperts, excerptWindow = exl3.Block, 40, 48

// excerpt is a one-layer cut of a model, preceded by the layer whose KV cache it reads, if any. It keeps only the first
// tokens and experts, so it is small enough to load on the CPU as well.
type excerpt struct {
	cpu.Checkpoint
	model *model.Model
	// These map the name of each truncated tensor to its original shape.
	linears map[string]model.Linear
	vectors map[string]model.Vector
}

func newExcerpt(whole *model.Model, stored cpu.Checkpoint, layer int) *excerpt {
	m := new(*whole)
	e := &excerpt{stored, m, map[string]model.Linear{}, map[string]model.Vector{}}
	m.Layers, m.MTP = []model.Layer{whole.Layers[layer]}, nil
	if a := m.Layers[0].Attention; a != nil && !a.HasOwnKV() {
		m.Layers = slices.Insert(m.Layers, 0, whole.Layers[a.CacheLayer])
	}
	for i := range m.Layers {
		e.cutLayer(&m.Layers[i])
	}
	// A large embedding would hide what attention adds to it. The norm before attention undoes this scale, if its
	// epsilon shrinks too.
	const scale = 1.0 / 32
	m.Vocab, m.EmbeddingScale, m.NormEpsilon = min(m.Vocab, excerptVocab), scale, m.NormEpsilon*scale*scale
	e.cut(&m.Embedding, m.Hidden, m.Vocab)
	e.cut(&m.Head, m.Hidden, m.Vocab)
	if m.PerLayer != nil {
		m.PerLayer = new(*m.PerLayer)
		e.cut(&m.PerLayer.Embedding, len(m.Layers)*m.PerLayer.Width, m.Vocab)
		e.cut(&m.PerLayer.Projection, m.Hidden, len(m.Layers)*m.PerLayer.Width)
	}
	return e
}

func (e *excerpt) cutLayer(layer *model.Layer) {
	if layer.Attention != nil {
		a := new(*layer.Attention)
		layer.Attention, a.CacheLayer, a.Window = a, 0, min(a.Window, excerptWindow)
	}
	if layer.MoE != nil {
		moe := new(*layer.MoE)
		layer.MoE, moe.Experts = moe, moe.Experts[:min(len(moe.Experts), max(excerptExperts, moe.Active))]
		e.cut(&moe.Router, moe.Router.In, len(moe.Experts))
		for _, v := range []*model.Vector{&moe.ChoiceBias, &moe.ExpertScales} {
			e.vectors[v.Name], v.Size = *v, min(v.Size, len(moe.Experts))
		}
	}
}

func (e *excerpt) cut(l *model.Linear, in, out int) {
	e.linears[l.Name] = *l
	l.In, l.Out = in, out
}

func (e *excerpt) Vector(v model.Vector) ([]float32, error) {
	whole, isCut := e.vectors[v.Name]
	if !isCut {
		return e.Checkpoint.Vector(v)
	}
	values, err := e.Checkpoint.Vector(whole)
	return values[:min(len(values), v.Size)], err
}

func (e *excerpt) Matrix(l model.Linear) (checkpoint.Matrix, error) {
	whole, isCut := e.linears[l.Name]
	if !isCut {
		return e.Checkpoint.Matrix(l)
	}
	m, err := e.Checkpoint.Matrix(whole)
	if err != nil {
		return m, err
	}
	m.In = l.In // Only an embedding loses inputs, and it is plain.
	return firstOutputs(m, l.Out)
}

// firstOutputs returns a matrix with only its first n outputs.
func firstOutputs(m checkpoint.Matrix, n int) (checkpoint.Matrix, error) {
	m.Out, m.Bias = n, m.Bias[:min(len(m.Bias), n)]
	if m.Quantized == nil {
		return m, nil
	}
	q := new(*m.Quantized)
	tiles, size := len(q.V)/exl3.Side, q.Rate.TileBytes()
	q.V = q.V[:exl3.Pad(n)]
	trellis := make([]byte, q.TrellisBytes())
	for i, row := range slices.Collect(slices.Chunk(trellis, len(q.V)/exl3.Side*size)) {
		if _, err := m.Data.ReadAt(row, int64(i*tiles*size)); err != nil {
			return m, hf.FileError(m.Path, err)
		}
	}
	m.Quantized, m.Data = q, io.NewSectionReader(bytes.NewReader(trellis), 0, int64(len(trellis)))
	return m, nil
}
