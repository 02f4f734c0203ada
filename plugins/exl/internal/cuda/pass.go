package cuda

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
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

func newWorkspace(device *driver.Device, m *arch.Model, w *weights) workspace {
	var matrices []product
	for _, linear := range m.Linears() {
		matrices = append(matrices, w.matrices[linear.Name])
	}
	partials := max(batch*m.Heads, device.Processors*attendingWarps*tileQueries)
	return workspace{
		multiplier: newMultiplier(device, matrices, w.matrices[m.Head.Name]),
		hidden:     device.Allocate(4 * batch * exl3.Pad(m.Hidden)),
		queries:    device.Zeros(2 * batch * m.Heads * headWidth(m)),
		partials:   device.Allocate(4 * partials * headWidth(m)),
		masses:     device.Allocate(8 * partials),
	}
}

// headWidth is the size of the narrowest attention kernel that holds a head.
func headWidth(m *arch.Model) int {
	width := 64
	for width < m.HeadSize {
		width *= 2
	}
	return width
}

// layerBytes is a layer's share of a page.
func layerBytes(m *arch.Model) int { return m.KVHeads * 2 * pageTokens * headWidth(m) * 2 }

// forward queues the layers, which leave their result in hidden. It takes ten launches a layer for few tokens.
func (m *Model) forward(s shape) {
	driver.Launch(m.device, "embed", driver.Grid{X: parts(m.Hidden, blockSize), Y: s.tokens, Threads: blockSize},
		embedding{m.matrices[m.Embedding.Name], m.plan.at, m.hidden, m.EmbeddingScale})
	// A block's output joins the hidden state in the launch that begins the next block.
	between := m.normed()
	begin := func(norm string, linears ...arch.Linear) products {
		between.norm, between.next = m.norms[norm], m.products(s.tokens, linears...)
		m.residual(s.tokens, between)
		m.multiply(between.next)
		return between.next
	}
	end := func(output products, norm string) {
		m.multiply(output)
		between.update, between.updateNorm = output.each[0], m.norms[norm]
	}
	for i, layer := range m.Layers {
		output := m.products(s.tokens, layer.Output)
		m.attend(i, s, begin(layer.AttentionNorm, layer.Query, layer.Key, layer.Value), output.each[0])
		end(output, layer.AfterAttentionNorm)

		mlp := layer.Experts[0]
		wide, down := begin(layer.FeedForwardNorm, mlp.Gate, mlp.Up), m.products(s.tokens, mlp.Down)
		driver.Launch(m.device, "gate", tasks(parts(mlp.Down.In, blockSize), s.tokens), gating{wide.each[0], wide.each[1], down.each[0], int32(m.Activation)})
		end(down, layer.AfterFeedForwardNorm)
	}
	between.next = products{}
	m.residual(s.tokens, between)
}

func (m *Model) normed() residual {
	return residual{hidden: m.hidden, size: int32(m.Hidden), width: int32(exl3.Pad(m.Hidden)), epsilon: m.NormEpsilon}
}

func (m *Model) products(rows int, linears ...arch.Linear) products {
	var matrices []product
	for _, linear := range linears {
		matrices = append(matrices, m.matrices[linear.Name])
	}
	return m.bind(rows, matrices...)
}

// attend goes from the sums of a layer's projections to the x of its output.
func (m *Model) attend(i int, s shape, projections products, output product) {
	layer, l, width := &m.Layers[i], s.layout(m.Model), headWidth(m.Model)
	cuts := max(1, min(m.device.Processors*attendingWarps/(s.tiles*m.KVHeads), mostParts))
	a := attention{
		projections: projections, output: output,
		tokens: m.plan.at, tiles: m.plan.at.Plus(l.tiles), tables: m.plan.at.Plus(l.tables),
		angles:    m.plan.at.Plus(l.angles + 4*layer.Rope*s.tokens*m.HeadSize),
		queryNorm: m.norms[layer.QueryNorm], keyNorm: m.norms[layer.KeyNorm],
		queries: m.queries, partials: m.partials, masses: m.masses,
		cache: m.cache.Plus(i * layerBytes(m.Model)), pageHalves: int64(pageBytes(m.Model) / 2),
		heads: int32(m.Heads), kvHeads: int32(m.KVHeads), headSize: int32(m.HeadSize), headWidth: int32(width),
		window: int32(layer.Window), tileCount: int32(s.tiles), parts: int32(cuts),
		scale: m.AttentionScale, epsilon: m.NormEpsilon,
	}
	driver.Launch(m.device, "remember", tasks(m.Heads+2*m.KVHeads, s.tokens), a)
	driver.Launch(m.device, fmt.Sprint("attend", width), tasks(s.tiles*cuts*m.KVHeads, 1), a)
	driver.Launch(m.device, "join", tasks(int(output.inputs)/blockSize, s.tokens), a)
}
