package cpu

import (
	"context"
	"io"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Layer is one layer of a model, run alone, for work that cannot hold the whole model in memory.
type Layer struct {
	// model ends with this layer. If the layer reads another layer's KV cache, that layer's attention comes first.
	model             Model
	index, cacheLayer int
	// keepsInput says that later layers need the hidden states that enter this one.
	keepsInput bool
	// projection is set in the layer of an MTP head.
	projection model.Linear
}

// Sequence is a text that is being run through the model one layer at a time.
type Sequence struct {
	Tokens []int32
	// Hidden has the hidden states that enter the next layer. At first they are the tokens' scaled embeddings.
	Hidden []float32
	// savedInputs keeps, by layer, the hidden states from which later layers compute shared keys or per-layer inputs.
	savedInputs map[int][]float32
}

// LoadLayer loads the layer with the given index. config.KVTokens must be the length of the longest sequence.
func LoadLayer(ctx context.Context, whole *model.Model, index int, stored Source, config Config) (*Layer, error) {
	l, alone := &Layer{index: index, cacheLayer: index}, *whole
	alone.Layers, alone.MTP, config.Sequences = []model.Layer{whole.Layers[index]}, nil, 1
	if a := whole.Layers[index].Attention; a != nil {
		alone.Layers[0].Attention = new(*a)
		alone.Layers[0].Attention.CacheLayer, l.cacheLayer = 0, a.CacheLayer
	}
	if l.cacheLayer != index {
		owner := whole.Layers[l.cacheLayer]
		alone.Layers = slices.Insert(alone.Layers, 0, model.Layer{MixerNorm: owner.MixerNorm, Attention: new(*owner.Attention)})
		alone.Layers[0].Attention.CacheLayer = 0
	}
	l.keepsInput = index == 0 && whole.PerLayer != nil || slices.ContainsFunc(whole.Layers[index+1:], func(later model.Layer) bool {
		return later.Attention != nil && later.Attention.CacheLayer == index
	})
	var tables []model.Linear
	if whole.PerLayer != nil {
		e := *whole.PerLayer
		e.Embedding.In, e.Projection.Out = len(alone.Layers)*e.Width, len(alone.Layers)*e.Width
		alone.PerLayer, tables = &e, []model.Linear{e.Embedding}
		stored = perLayerPart{stored, whole.PerLayer, index + 1 - len(alone.Layers)}
	}
	l.model = Model{pass: newPass(&alone, config.Kernels, team.New(config.Threads.Most())), config: config}
	if err := l.model.load(ctx, stored, append(alone.Linears(), tables...)); err != nil {
		return nil, err
	}
	return l, nil
}

// LoadMTPLayer loads an MTP head's layer, for [Layer.Observe] only. A sequence's Hidden must hold the inputs of the
// head's projection.
func LoadMTPLayer(ctx context.Context, whole *model.Model, stored Source, config Config) (*Layer, error) {
	l, alone := &Layer{projection: whole.MTP.Projection}, whole.OfMTP()
	alone.Layers[0].Attention = new(*alone.Layers[0].Attention)
	alone.Layers[0].Attention.CacheLayer, config.Sequences = 0, 1
	l.model = Model{pass: newPass(alone, config.Kernels, team.New(config.Threads.Most())), config: config}
	if err := l.model.load(ctx, stored, whole.MTP.Linears()); err != nil {
		return nil, err
	}
	return l, nil
}

// perLayerPart is a Source whose per-layer embedding and projection are cut down to the layers from first on.
type perLayerPart struct {
	Source
	whole *model.PerLayerEmbedding
	first int
}

func (p perLayerPart) Matrix(l model.Linear) (checkpoint.Matrix, error) {
	whole := p.whole.Embedding
	if l.Name == p.whole.Projection.Name {
		whole = p.whole.Projection
	} else if l.Name != whole.Name {
		return p.Source.Matrix(l)
	}
	m, err := p.Source.Matrix(whole)
	if err != nil {
		return m, err
	}
	size, skipped := hf.ElementBytes[m.DType], p.first*p.whole.Width
	if whole == p.whole.Projection {
		m.Data, m.Bias = hf.EveryNth(m.Data, size*m.StoredIn, skipped, 1, l.Out), m.Bias[min(skipped, len(m.Bias)):]
	} else {
		columns := &columns{m.Data, int64(size * m.StoredIn), int64(size * skipped), int64(size * l.In)}
		m.Data, m.StoredIn = io.NewSectionReader(columns, 0, columns.width*int64(l.Out)), l.In
	}
	m.In, m.Out = l.In, l.Out
	return m, nil
}

// columns presents one range of bytes from each row of a table as a contiguous file.
type columns struct {
	table                io.ReaderAt
	stride, first, width int64
}

func (c *columns) ReadAt(dst []byte, offset int64) (read int, err error) {
	for n := 0; read < len(dst) && err == nil; read += n {
		row, at := (offset+int64(read))/c.width, (offset+int64(read))%c.width
		n, err = c.table.ReadAt(dst[read:min(len(dst), read+int(c.width-at))], row*c.stride+c.first+at)
	}
	return read, err
}

// Close frees the threads and the memory.
func (l *Layer) Close() { l.model.Close() }

// Advance runs a sequence through the layer, and updates its hidden states.
func (l *Layer) Advance(s *Sequence) error {
	if l.keepsInput {
		if s.savedInputs == nil {
			s.savedInputs = map[int][]float32{}
		}
		s.savedInputs[l.index] = slices.Clone(s.Hidden)
	}
	return l.run(s, func(rows []float32) { copy(rows, l.model.hidden) })
}

// Observer receives the inputs of a layer's matrices. The rows are valid only until its method returns.
type Observer interface {
	// Input receives the input rows of a matrix in the attention, the DeltaNet or the MLP.
	Input(name string, rows []float32)
	// Routed receives the rows that go to the experts, and each row's weight for each expert, which is 0 for most.
	Routed(rows, routingWeights []float32)
}

// Observe runs a sequence through the layer and passes each matrix's inputs to o. It does not change the sequence.
func (l *Layer) Observe(s *Sequence, o Observer) error {
	m, names := &l.model, map[*kernel.Matrix]string{}
	layer := m.Layers[len(m.Layers)-1]
	layer.PerLayer = nil // Its input is the layer's output, which is not computed while observing.
	for _, linear := range append(layer.Linears(), l.projection) {
		names[m.matrix(linear)] = linear.Name
	}
	m.observe = func(matrix *kernel.Matrix, rows []float32) {
		if layer.MoE != nil && matrix == m.matrix(layer.MoE.Experts[0].Gate) {
			o.Routed(rows, m.routingWeights)
		} else if name, ok := names[matrix]; ok {
			o.Input(name, rows)
		}
	}
	defer func() { m.observe = nil }()
	return l.run(s, func([]float32) {})
}

// Activate returns the inputs of an expert's down projection for the given input rows.
func (l *Layer) Activate(expert model.MLP, rows []float32) []float32 {
	m, count, width := &l.model, len(rows)/expert.Gate.In, expert.Gate.Out
	gates, ups := make([]float32, count*width), make([]float32, count*width)
	m.multiply(count, rows, output{m.matrix(expert.Gate), gates}, output{m.matrix(expert.Up), ups})
	m.gate(count, width, gates, ups, m.Activation)
	return gates
}

func (l *Layer) run(s *Sequence, done func(rows []float32)) error {
	m := &l.model
	defer m.Truncate(0, 0)
	for first := 0; first < len(s.Tokens); first += batch {
		tokens := s.Tokens[first:min(first+batch, len(s.Tokens))]
		spans := []sched.Span{{Tokens: tokens, Rows: len(tokens)}}
		if err := m.cache.extend(spans); err != nil {
			return err
		}
		m.begin(spans)
		entering := func(layer int) []float32 {
			states := s.Hidden
			if layer != l.index {
				states = s.savedInputs[layer]
			}
			return states[first*m.Hidden:][:len(tokens)*m.Hidden]
		}
		if m.PerLayer != nil {
			copy(m.hidden, entering(0))
			m.embedPerLayer(spans)
		}
		if l.cacheLayer != l.index {
			m.norm(len(tokens), m.normed, entering(l.cacheLayer), m.vector(m.Layers[0].MixerNorm))
			m.attend(0)
		}
		if p := l.projection; p.Name != "" {
			m.multiply(len(tokens), s.Hidden[first*p.In:], output{m.matrix(p), m.hidden})
		} else {
			copy(m.hidden, entering(l.index))
		}
		m.layer(len(m.Layers) - 1)
		done(entering(l.index))
	}
	return nil
}
