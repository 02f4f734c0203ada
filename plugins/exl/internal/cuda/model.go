package cuda

//go:generate kernels/build.sh

import (
	"context"
	_ "embed"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/mtp"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

//go:embed kernels/kernels.ptx
var ptx string

const (
	// batch is the most tokens in a step, enough that expanding a matrix is a small part of its product. mixedBatch
	// caps a step that mixes prefill with decode.
	batch, mixedBatch = 2048, 256
	// Headroom is the memory to leave free on each card, for graphs and the driver.
	Headroom = 256 << 20
)

// Open loads the kernels onto a device.
func Open(ordinal int) (*driver.Device, error) { return driver.Open(ordinal, ptx) }

// Model is a loaded model with its KV cache.
type Model struct {
	*model.Model
	*kv.Cache
	bits int

	cards    []*card
	segments []segment
	// head is on the last card.
	head       *head
	embeddings []embedding
	// experts runs the experts that do not fit on the cards. It is nil if they all fit.
	experts *cpu.Experts

	// These host buffers carry a step's inputs to the first card, and from each segment to the next.
	hidden, layerInputs driver.Pinned[float32]
	plan                *plan
	graphs              map[shape][]driver.Graph

	// These are for an MTP head, which is on the last card.
	drafter draft.Head
	norms   mtp.Norms
}

var _ interface {
	sched.Model
	sched.Metered
	kvcache.Snapshotter
	kvcache.Checkpointer
	kvcache.Windowed
	native.VRAMReporter
} = (*Model)(nil)

// Load puts a model on the cards, and checks their results against the CPU, which runs with config. The model has no KV
// cache until [Model.Reserve].
func Load(ctx context.Context, s *Inventory, placement Placement, config cpu.Config) (*Model, error) {
	for _, stage := range placement.Stages {
		if err := checkLayers(ctx, s, stage, config); err != nil {
			return nil, err
		}
	}
	m, err := loadUnchecked(ctx, s, placement, config)
	if err != nil {
		return nil, err
	}
	if err := m.check(s); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func loadUnchecked(ctx context.Context, s *Inventory, placement Placement, config cpu.Config) (*Model, error) {
	m := &Model{Model: s.model, bits: config.KVBits, graphs: map[shape][]driver.Graph{}}
	if err := m.load(ctx, s, placement, config); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Model) load(ctx context.Context, s *Inventory, placement Placement, config cpu.Config) (err error) {
	for _, stage := range placement.Stages {
		device, err := Open(stage.Ordinal)
		if err != nil {
			return err
		}
		c := &card{Model: m.Model, Stage: stage, device: device, bits: m.bits}
		m.cards, m.segments = append(m.cards, c), append(m.segments, c.cut(placement.OnCPU)...)
		if err := c.load(ctx, s, placement.OnCPU); err != nil {
			return err
		}
	}
	last := m.cards[len(m.cards)-1]
	if err := last.device.Do(func() {
		m.head = newHead(last, m.Vocab)
		m.hidden = driver.NewPinned[float32](last.device, batch*exl3.Pad(m.Hidden))
		m.layerInputs = driver.NewPinned[float32](last.device, batch*layerInputsWidth(m.Model))
	}); err != nil {
		return err
	}
	clear(m.layerInputs) // Nothing else writes its padding.
	for _, linear := range m.Embeddings() {
		e, err := loadEmbedding(s.stored, linear)
		if err != nil {
			return err
		}
		m.embeddings = append(m.embeddings, e)
	}
	if m.MTP != nil {
		if m.norms, err = mtp.ReadNorms(m.Model, config.Kernels, s.stored.Vector); err != nil {
			return err
		}
	}
	if len(placement.OnCPU) > 0 {
		m.experts, err = cpu.LoadExperts(ctx, m.Model, placement.OnCPU, s.stored, config)
	}
	return err
}

// Close frees all that the model holds.
func (m *Model) Close() {
	m.destroyGraphs()
	for _, c := range m.cards {
		c.device.Close()
	}
	for _, e := range m.embeddings {
		e.free()
	}
	if m.experts != nil {
		m.experts.Close()
	}
}

// Allocated is the memory that the model has taken on its cards.
func (m *Model) Allocated() (bytes int64) {
	for _, c := range m.cards {
		bytes += c.device.Allocated()
	}
	return bytes
}

// VRAM implements [native.VRAMReporter].
func (m *Model) VRAM() (free, total int64) {
	for _, c := range m.cards {
		f, t, _ := c.device.Memory()
		free, total = free+f, total+t
	}
	return free, total
}

// Limits implements [sched.Model].
func (m *Model) Limits() sched.Limits {
	limits := m.Cache.Limits()
	limits.MixedBatch, limits.Align = mixedBatch, fusedRows
	return limits
}
