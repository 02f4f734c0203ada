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

// Inventory records the format and size of each of a model's matrices, so that its memory can be planned before it loads.
type Inventory struct {
	model   *model.Model
	stored  cpu.Checkpoint
	formats map[string]format
	// embeddingBytes is the size of the embeddings, which stay in RAM.
	embeddingBytes int64
}

type format struct {
	// shape has the matrix's sizes and format, and no buffers.
	shape product
	// arrays has the sizes of the weights, u, v and bias on a card. stored is the matrix's size in RAM.
	arrays [4]int
	stored int64
}

// NewInventory lists a model's matrices. It reads their scales and biases, but not their weights.
func NewInventory(m *model.Model, stored cpu.Checkpoint) (*Inventory, error) {
	s := &Inventory{model: m, stored: stored, formats: map[string]format{}}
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

// matrix opens a matrix. For a tied output head it returns the embedding.
func (s *Inventory) matrix(linear model.Linear) (checkpoint.Matrix, error) {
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

func (s *Inventory) shapes(linears ...model.Linear) (shapes []product) {
	for _, linear := range linears {
		shapes = append(shapes, s.formats[linear.Name].shape)
	}
	return shapes
}

// dense lists a stage's matrices, except its routed experts.
func (s *Inventory) dense(stage Stage) (linears []model.Linear) {
	m := s.model
	if stage.First == 0 && m.PerLayer != nil {
		linears = append(linears, m.PerLayer.Projection)
	}
	for i := stage.First; i < stage.endWithMTP(m); i++ {
		layer := *m.Layer(i)
		if i == len(m.Layers) {
			linears = append(linears, m.MTP.Projection)
		}
		if layer.MoE != nil {
			layer.MoE = &model.MoE{Router: layer.MoE.Router, SharedGate: layer.MoE.SharedGate}
		}
		linears = append(linears, layer.Linears()...)
	}
	if stage.End == len(m.Layers) {
		linears = append(linears, m.Head)
	}
	return linears
}

// expertLinears lists the experts' matrices in the order of [products.experts].
func expertLinears(moe *model.MoE) (linears []model.Linear) {
	if moe != nil {
		for _, e := range moe.Experts {
			linears = append(linears, e.Gate, e.Up, e.Down)
		}
	}
	return linears
}

// bytes is the size of those matrices on a card.
func (s *Inventory) bytes(linears []model.Linear) (bytes int) {
	for _, linear := range linears {
		for _, size := range s.formats[linear.Name].arrays {
			bytes += size
		}
	}
	return bytes
}

// Demand returns the VRAM that the model needs with the planned cache, on cards with at most the given number of multiprocessors.
func (s *Inventory) Demand(plan kv.Plan, processors int) (d Demand) {
	m := s.model
	count := func(total *int64) func(int) driver.Pointer {
		return func(bytes int) driver.Pointer {
			*total += driver.Footprint(bytes)
			return 0
		}
	}
	s.workspace(Stage{End: len(m.Layers)}, nil, processors, count(&d.Workspace))
	d.Workspace += driver.Footprint(planBytes(plan))
	if i := slices.IndexFunc(m.Layers, func(l model.Layer) bool { return l.DeltaNet != nil }); i >= 0 {
		d.Workspace += driver.Footprint(convolvedBytes(m.Layers[i].DeltaNet, plan.Sequences))
	}
	d.Layers = make([]LayerDemand, len(m.Layers))
	for i := range m.Layers {
		layer, l := &m.Layers[i], &d.Layers[i]
		l.Bytes = plan.LayerBytes(i) + driver.Footprint(s.bytes(s.dense(Stage{First: i, End: i + 1})))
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
		// The MTP head's other matrices are counted with the last layer. Its experts always stay on the card.
		*last += plan.LayerBytes(len(m.Layers)) + driver.Footprint(s.bytes(expertLinears(m.MTP.Layer.MoE))) + driver.Footprint(planBytes(plan))
		for _, v := range m.MTP.Vectors() {
			*last += driver.Footprint(4 * v.Size)
		}
		new(head).allocate(m.Vocab, count(last))
	}
	return d
}

// RAM is what the model takes on the host.
func (s *Inventory) RAM(p Placement) int64 {
	m := s.model
	bytes := s.embeddingBytes + int64(4*batch*(exl3.Pad(m.Hidden)+layerInputsWidth(m)))
	if m.MTP != nil {
		bytes += int64(4 * mtp.MaxRows * (exl3.Pad(m.MTP.Projection.In) + exl3.Pad(m.Hidden)))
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
