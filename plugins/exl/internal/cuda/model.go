// Package cuda runs a model's description on NVIDIA GPUs, as a [sched.Model]. The kernels are in kernels/,
// and emulator/ runs them on a CPU for the tests.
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
	// batch is enough rows that expanding a matrix is a small part of its product.
	batch, mixedBatch = 2048, 256
	// Spare is the memory to leave on each card for the graphs and the driver.
	Spare = 256 << 20
)

// Open loads the kernels onto a device.
func Open(ordinal int) (*driver.Device, error) { return driver.Open(ordinal, ptx) }

// Model is a loaded model with its KV cache.
type Model struct {
	*model.Model
	*kv.Cache
	bits int

	cards  []*card
	pieces []piece
	// head is on the last card.
	head       *head
	embeddings []embedding
	// experts has those that the cards have no room for, or is nil.
	experts *cpu.Experts

	// The host's copies carry a step to the first card, and from each piece to the next.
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

// Load checks each card against a CPU with that config, and puts a model on them. It has no cache until [Model.Reserve].
func Load(ctx context.Context, s *Survey, placement Placement, config cpu.Config) (*Model, error) {
	for _, share := range placement.Shares {
		if err := checkLayers(ctx, s, share, config); err != nil {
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

func loadUnchecked(ctx context.Context, s *Survey, placement Placement, config cpu.Config) (*Model, error) {
	m := &Model{Model: s.model, bits: config.KVBits, graphs: map[shape][]driver.Graph{}}
	if err := m.load(ctx, s, placement, config); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Model) load(ctx context.Context, s *Survey, placement Placement, config cpu.Config) (err error) {
	for _, share := range placement.Shares {
		device, err := Open(share.Ordinal)
		if err != nil {
			return err
		}
		c := &card{Model: m.Model, Share: share, device: device, bits: m.bits}
		m.cards, m.pieces = append(m.cards, c), append(m.pieces, c.cut(placement.OnCPU)...)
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
	m.forgetGraphs()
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
