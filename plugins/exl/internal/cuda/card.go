package cuda

import (
	"context"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

// card is a device with its share of a model.
type card struct {
	*model.Model
	Share
	device *driver.Device
	bits   int
	weights
	workspace
	cache
	plan driver.Pointer
}

func (c *card) load(ctx context.Context, s *Survey, onCPU []int) error {
	if err := c.loadWeights(ctx, s, onCPU); err != nil {
		return err
	}
	return c.device.Do(func() {
		c.workspace = s.workspace(c.Share, onCPU, c.device.Processors, c.device.Allocate)
		c.dense.device, c.routed.device = c.device, c.device
	})
}

// piece is what a card does without the host: its blocks from one up to another. Layer i has its mixer as block 2i, and
// the rest as block 2i + 1. Between the two, the CPU computes the experts that it has.
type piece struct {
	*card
	from, to int
}

func (p piece) pauses() bool  { return p.to%2 == 1 }
func (p piece) resumes() bool { return p.from%2 == 1 }

func (c *card) cut(onCPU []int) (pieces []piece) {
	from := 2 * c.First
	for _, layer := range onCPU {
		if c.has(layer) {
			pieces, from = append(pieces, piece{c, from, 2*layer + 1}), 2*layer+1
		}
	}
	return append(pieces, piece{c, from, 2 * c.End})
}

// workspace has a row for each token of a batch.
type workspace struct {
	dense, routed       multiplier
	hidden, layerInputs driver.Pointer
	// These are for attention, for a DeltaNet and for experts.
	queries, gates, partials, masses       driver.Pointer
	results                                driver.Pointer
	normed, mixed, choices, counts, groups driver.Pointer
	mtpInputs, mtpHidden                   driver.Pointer
}

// buffers collects the largest size that each is needed in.
type buffers struct {
	all   []*driver.Pointer
	sizes map[*driver.Pointer]int
}

func (b *buffers) need(buffer *driver.Pointer, bytes int) {
	if b.sizes == nil {
		b.sizes = map[*driver.Pointer]int{}
	}
	if _, known := b.sizes[buffer]; !known {
		b.all = append(b.all, buffer)
	}
	b.sizes[buffer] = max(b.sizes[buffer], bytes)
}

func (b *buffers) allocate(allocate func(bytes int) driver.Pointer) {
	for _, buffer := range b.all {
		*buffer = allocate(b.sizes[buffer])
	}
}

// workspace needs no device, so that it can also be measured.
func (s *Survey) workspace(share Share, onCPU []int, processors int, allocate func(bytes int) driver.Pointer) (w workspace) {
	m, b := s.model, &buffers{}
	w.dense.processors, w.routed.processors = processors, processors
	rows := 4 * batch * exl3.Pad(m.Hidden)
	b.need(&w.hidden, rows)
	b.need(&w.layerInputs, 4*batch*layerInputsWidth(m))
	for _, linear := range s.dense(share) {
		tokens := batch
		if linear == m.Head {
			tokens = mostFused
		}
		w.dense.need(b, tokens, 1, s.shapes(linear)...)
	}
	for i := share.First; i < share.endWithMTP(m); i++ {
		layer := m.Layer(i)
		if i == len(m.Layers) {
			w.needMTP(b, s)
		}
		w.dense.need(b, batch, 1, s.shapes(mixerInputs(layer)...)...)
		w.dense.need(b, batch, 1, s.shapes(feedForwardInputs(layer, true)...)...)
		w.dense.need(b, batch, 1, s.shapes(feedForwardInputs(layer, false)...)...)
		if layer.Attention != nil {
			w.needAttention(b, layer.Attention, processors)
		} else {
			b.need(&w.results, 4*batch*exl3.Pad(layer.DeltaNet.Z.Out))
		}
		if layer.MoE != nil {
			if b.need(&w.mixed, rows); !slices.Contains(onCPU, i) {
				b.need(&w.normed, rows)
				w.needExperts(b, layer.MoE, s)
			}
		}
	}
	b.allocate(allocate)
	return w
}
