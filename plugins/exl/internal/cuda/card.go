package cuda

import (
	"context"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

// card is one GPU, with the layers that it runs.
type card struct {
	*model.Model
	Stage
	device *driver.Device
	bits   int
	weights
	workspace
	cache
	plan driver.Pointer
}

func (c *card) load(ctx context.Context, s *Inventory, onCPU []int) error {
	if err := c.loadWeights(ctx, s, onCPU); err != nil {
		return err
	}
	return c.device.Do(func() {
		c.workspace = s.workspace(c.Stage, onCPU, c.device.Processors, c.device.Allocate)
		c.dense.device, c.routed.device = c.device, c.device
	})
}

// segment is a range of blocks that a card runs without the host. Block 2i is layer i's attention or DeltaNet, and
// block 2i + 1 is its feed-forward part. A segment ends between the two if the layer's experts are on the CPU.
type segment struct {
	*card
	from, to int
}

func (s segment) endsAtCPUExperts() bool      { return s.to%2 == 1 }
func (s segment) startsAfterCPUExperts() bool { return s.from%2 == 1 }

func (c *card) cut(onCPU []int) (segments []segment) {
	from := 2 * c.First
	for _, layer := range onCPU {
		if c.has(layer) {
			segments, from = append(segments, segment{c, from, 2*layer + 1}), 2*layer+1
		}
	}
	return append(segments, segment{c, from, 2 * c.End})
}

// workspace holds a card's activation buffers, each with a row for every token of a batch.
type workspace struct {
	dense, routed       multiplier
	hidden, layerInputs driver.Pointer
	// The next three lines serve attention, the DeltaNet and the experts.
	queries, gates, partials, masses       driver.Pointer
	results                                driver.Pointer
	normed, mixed, choices, counts, groups driver.Pointer
	mtpInputs, mtpHidden                   driver.Pointer
}

// buffers records the largest size requested for each buffer, so that each is allocated once.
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

// workspace sizes a stage's buffers and gets them from allocate. It needs no device, so it also serves to count their memory.
func (s *Inventory) workspace(stage Stage, onCPU []int, processors int, allocate func(bytes int) driver.Pointer) (w workspace) {
	m, b := s.model, &buffers{}
	w.dense.processors, w.routed.processors = processors, processors
	rows := 4 * batch * exl3.Pad(m.Hidden)
	b.need(&w.hidden, rows)
	b.need(&w.layerInputs, 4*batch*layerInputsWidth(m))
	for _, linear := range s.dense(stage) {
		tokens := batch
		if linear == m.Head {
			tokens = maxFusedTokens
		}
		w.dense.need(b, tokens, 1, s.shapes(linear)...)
	}
	for i := stage.First; i < stage.endWithMTP(m); i++ {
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
