package cuda

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

const (
	// A context is cut into parts until each multiprocessor has attendingWarps, but into no more than mostParts.
	attendingWarps = 8
	mostParts      = 32
)

// workspace has a row for each token of a batch.
type workspace struct {
	*multiplier
	hidden, queries, partials, masses driver.Pointer
}

func newWorkspace(device *driver.Device, m *model.Model, w *weights) workspace {
	var matrices []product
	for _, linear := range m.Linears() {
		matrices = append(matrices, w.matrices[linear.Name])
	}
	partials := max(batch*heads(m).Heads, device.Processors*attendingWarps*tileQueries)
	return workspace{
		multiplier: newMultiplier(device, matrices, w.matrices[m.Head.Name]),
		hidden:     device.Allocate(4 * batch * exl3.Pad(m.Hidden)),
		queries:    device.Zeros(2 * batch * heads(m).Heads * headWidth(m)),
		partials:   device.Allocate(4 * partials * headWidth(m)),
		masses:     device.Allocate(8 * partials),
	}
}

// headWidth is the size of the narrowest attention kernel that holds a head.
func headWidth(m *model.Model) int {
	width := 64
	for width < heads(m).HeadSize {
		width *= 2
	}
	return width
}

// layerBytes is a layer's share of a page.
func layerBytes(m *model.Model) int { return heads(m).KVHeads * 2 * pageTokens * headWidth(m) * 2 }

// forward queues the layers, which leave their result in hidden. It takes ten launches a layer for few tokens.
func (m *Model) forward(s shape) {
	driver.Launch(m.device, "embed", driver.Grid{X: parts(m.Hidden, blockSize), Y: s.tokens, Threads: blockSize},
		embedding{m.matrices[m.Embedding.Name], m.plan.at, m.hidden, m.EmbeddingScale})
	// A block's output joins the hidden state in the launch that begins the next block.
	between := m.normed()
	begin := func(norm model.Vector, linears ...model.Linear) products {
		between.norm, between.next = m.norms[norm.Name], m.products(s.tokens, linears...)
		m.residual(s.tokens, between)
		m.multiply(between.next)
		return between.next
	}
	end := func(output products, norm model.Vector) {
		m.multiply(output)
		between.update, between.updateNorm = output.each[0], m.norms[norm.Name]
	}
	for i, layer := range m.Layers {
		output := m.products(s.tokens, layer.Attention.Output)
		m.attend(i, s, begin(layer.MixerNorm, layer.Attention.Query, layer.Attention.Key, layer.Attention.Value), output.each[0])
		end(output, layer.AfterMixerNorm)

		mlp := layer.MLP
		wide, down := begin(layer.FeedForwardNorm, mlp.Gate, mlp.Up), m.products(s.tokens, mlp.Down)
		driver.Launch(m.device, "gate", tasks(parts(mlp.Down.In, blockSize), s.tokens), gating{wide.each[0], wide.each[1], down.each[0], int32(m.Activation.Kind)})
		end(down, layer.AfterFeedForwardNorm)
	}
	between.next = products{}
	m.residual(s.tokens, between)
}

func (m *Model) normed() residual {
	return residual{hidden: m.hidden, size: int32(m.Hidden), width: int32(exl3.Pad(m.Hidden)), epsilon: m.NormEpsilon}
}

func (m *Model) products(rows int, linears ...model.Linear) products {
	var matrices []product
	for _, linear := range linears {
		matrices = append(matrices, m.matrices[linear.Name])
	}
	return m.bind(rows, matrices...)
}

// attend goes from the sums of a layer's projections to the x of its output.
func (m *Model) attend(i int, s shape, projections products, output product) {
	layer, l, width := m.Layers[i].Attention, s.layout(m.Model), headWidth(m.Model)
	cuts := max(1, min(m.device.Processors*attendingWarps/(s.tiles*heads(m.Model).KVHeads), mostParts))
	a := attention{
		projections: projections, output: output,
		tokens: m.plan.at, tiles: m.plan.at.Plus(l.tiles), tables: m.plan.at.Plus(l.tables),
		angles:    m.plan.at.Plus(l.angles + 4*layer.Rope*s.tokens*heads(m.Model).HeadSize),
		queryNorm: m.norms[layer.QueryNorm.Name], keyNorm: m.norms[layer.KeyNorm.Name],
		queries: m.queries, partials: m.partials, masses: m.masses,
		cache: m.cache.Plus(i * layerBytes(m.Model)), pageHalves: int64(pageBytes(m.Model) / 2),
		heads: int32(heads(m.Model).Heads), kvHeads: int32(heads(m.Model).KVHeads), headSize: int32(heads(m.Model).HeadSize), headWidth: int32(width),
		window: int32(layer.Window), tileCount: int32(s.tiles), parts: int32(cuts),
		scale: layer.Scale, epsilon: m.NormEpsilon,
	}
	driver.Launch(m.device, "remember", tasks(heads(m.Model).Heads+2*heads(m.Model).KVHeads, s.tokens), a)
	driver.Launch(m.device, fmt.Sprint("attend", width), tasks(s.tiles*cuts*heads(m.Model).KVHeads, 1), a)
	driver.Launch(m.device, "join", tasks(int(output.inputs)/blockSize, s.tokens), a)
}
