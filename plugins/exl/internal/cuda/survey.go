package cuda

import (
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/mtp"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Survey is a model with the format of each matrix, from which its memory follows.
type Survey struct {
	model   *model.Model
	stored  cpu.Checkpoint
	formats map[string]format
	// embeddingBytes are in RAM.
	embeddingBytes int64
}

type format struct {
	// shape has no memory.
	shape product
	// arrays has the sizes of its weights, u, v and bias on a card, and stored is its size in RAM.
	arrays [4]int
	stored int64
}

// NewSurvey reads little but the matrices' scales.
func NewSurvey(m *model.Model, stored cpu.Checkpoint) (*Survey, error) {
	s := &Survey{model: m, stored: stored, formats: map[string]format{}}
	for _, linear := range slices.Concat(m.Linears(), m.MTP.Linears(), []model.Linear{m.Head}) {
		matrix, err := s.matrix(linear)
		if err != nil {
			return nil, err
		}
		s.formats[linear.Name] = formatOf(matrix)
	}
	for _, linear := range m.Embeddings() {
		matrix, err := stored.Matrix(linear)
		if err != nil {
			return nil, err
		}
		s.embeddingBytes += int64(matrix.Out * matrix.StoredIn * hf.Floats[matrix.DType].Bytes)
	}
	return s, nil
}

// matrix gives a tied head a copy of the embedding.
func (s *Survey) matrix(linear model.Linear) (checkpoint.Matrix, error) {
	if linear == s.model.Head && !s.stored.HasHead() {
		linear = s.model.Embedding
	}
	return s.stored.Matrix(linear)
}

func formatOf(m checkpoint.Matrix) format {
	inputs, outputs := exl3.Pad(m.In), exl3.Pad(m.Out)
	f := format{
		shape:  product{inputs: int32(inputs), outputs: int32(outputs), rate: int32(rateOf(m))},
		arrays: [4]int{4 * packedWords(m), 0, 4 * outputs, 4 * exl3.Pad(len(m.Bias))}, stored: m.Data.Size(),
	}
	if m.Quantized != nil {
		f.shape.codebook, f.arrays[1] = int32(m.Quantized.Codebook), 4*inputs
	}
	if m.MXFP4 != nil {
		f.stored = m.MXFP4.Codes.Size() + m.MXFP4.Scales.Size()
	}
	return f
}

func (s *Survey) shapes(linears ...model.Linear) (shapes []product) {
	for _, linear := range linears {
		shapes = append(shapes, s.formats[linear.Name].shape)
	}
	return shapes
}

// dense lists the matrices of a share, but for its routed experts.
func (s *Survey) dense(share Share) (linears []model.Linear) {
	m := s.model
	if share.First == 0 && m.PerLayer != nil {
		linears = append(linears, m.PerLayer.Projection)
	}
	for i := share.First; i < share.endWithMTP(m); i++ {
		layer := *m.Layer(i)
		if i == len(m.Layers) {
			linears = append(linears, m.MTP.Projection)
		}
		if layer.MoE != nil {
			layer.MoE = &model.MoE{Router: layer.MoE.Router, SharedGate: layer.MoE.SharedGate}
		}
		linears = append(linears, layer.Linears()...)
	}
	if share.End == len(m.Layers) {
		linears = append(linears, m.Head)
	}
	return linears
}

// expertLinears are in the order of [products.experts].
func expertLinears(moe *model.MoE) (linears []model.Linear) {
	if moe != nil {
		for _, e := range moe.Experts {
			linears = append(linears, e.Gate, e.Up, e.Down)
		}
	}
	return linears
}

// bytes is the size of those matrices on a card.
func (s *Survey) bytes(linears []model.Linear) (bytes int) {
	for _, linear := range linears {
		for _, size := range s.formats[linear.Name].arrays {
			bytes += size
		}
	}
	return bytes
}

// Demand is what the model takes with that cache, on cards of up to that many multiprocessors.
func (s *Survey) Demand(plan kv.Plan, processors int) (d Demand) {
	m := s.model
	count := func(total *int64) func(int) driver.Pointer {
		return func(bytes int) driver.Pointer {
			*total += driver.Footprint(bytes)
			return 0
		}
	}
	s.workspace(Share{End: len(m.Layers)}, nil, processors, count(&d.Workspace))
	d.Workspace += driver.Footprint(planBytes(plan))
	if i := slices.IndexFunc(m.Layers, func(l model.Layer) bool { return l.DeltaNet != nil }); i >= 0 {
		d.Workspace += driver.Footprint(convolvedBytes(m.Layers[i].DeltaNet, plan.Sequences))
	}
	d.Layers = make([]LayerDemand, len(m.Layers))
	for i := range m.Layers {
		layer, l := &m.Layers[i], &d.Layers[i]
		l.Bytes = plan.LayerBytes(i) + driver.Footprint(s.bytes(s.dense(Share{First: i, End: i + 1})))
		l.Experts = driver.Footprint(s.bytes(expertLinears(layer.MoE)))
		for _, v := range layer.Vectors() {
			l.Bytes += driver.Footprint(4 * v.Size * max(v.Taps, 1))
		}
		for reader := i; layer.Attention != nil && reader > layer.Attention.CacheLayer; reader-- {
			d.Layers[reader].Joined = true
		}
	}
	last := &d.Layers[len(m.Layers)-1].Bytes
	if new(head).allocate(m.Vocab, count(last)); m.MTP != nil {
		// Its other matrices are among the last layer's. Its experts never leave the card.
		*last += plan.LayerBytes(len(m.Layers)) + driver.Footprint(s.bytes(expertLinears(m.MTP.Layer.MoE))) + driver.Footprint(planBytes(plan))
		for _, v := range m.MTP.Vectors() {
			*last += driver.Footprint(4 * v.Size)
		}
		new(head).allocate(m.Vocab, count(last))
	}
	return d
}

// RAM is what the model takes on the host.
func (s *Survey) RAM(p Placement) int64 {
	m := s.model
	bytes := s.embeddingBytes + int64(4*batch*(exl3.Pad(m.Hidden)+layerInputsWidth(m)))
	if m.MTP != nil {
		bytes += int64(4 * mtp.MostRows * (exl3.Pad(m.MTP.Projection.In) + exl3.Pad(m.Hidden)))
	}
	for i := range m.Layers {
		if slices.Contains(p.OnCPU, i) {
			for _, linear := range expertLinears(m.Layers[i].MoE) {
				bytes += s.formats[linear.Name].stored
			}
		}
	}
	return bytes
}
