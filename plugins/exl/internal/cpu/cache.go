package cpu

import (
	"iter"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/attention"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// PageTokens is the number of tokens in a page of the KV cache.
const PageTokens = 32

// cache is the KV cache, and the recurrent states.
type cache struct {
	*kv.Table
	// layers has the keys and the values of each layer that stores any, by page, by token and then by KV head.
	layers              [][2]attention.Cache
	capacity, pageBytes int
	arena               arena
	// cells has, for each sequence of this step, the cell of each position.
	cells [][]int32
	// states has, by layer and sequence, a DeltaNet's matrices and then its convolution's last inputs.
	states [][][]float32
}

func layoutOf(layer *model.Layer, bits int) attention.Cache {
	a, format := layer.Attention, attention.F16
	if a == nil || !a.Stores() {
		return attention.Cache{}
	}
	switch bits {
	case 8:
		format = attention.Q8
	case 4:
		format = attention.Q4
	}
	bytes := format.Bytes(a.HeadSize)
	return attention.Cache{Format: format, Width: format.Pad(a.HeadSize), CellStride: a.KVHeads * bytes, HeadStride: bytes}
}

// KVBytesPerToken is what a token takes in the cache.
func KVBytesPerToken(m *model.Model, bits int) (bytes int64) {
	for i := range m.Layers {
		bytes += 2 * int64(layoutOf(&m.Layers[i], bits).CellStride)
	}
	return bytes
}

func newCache(m *model.Model, config Config) (c *cache, err error) {
	pages := (config.KVTokens + PageTokens - 1) / PageTokens
	c = &cache{
		layers: make([][2]attention.Cache, len(m.Layers)), states: make([][][]float32, len(m.Layers)), cells: make([][]int32, config.Sequences),
		capacity: pages * PageTokens, pageBytes: int(KVBytesPerToken(m, config.KVBits)) * PageTokens,
	}
	c.Table = kv.New(config.Sequences, pages, PageTokens, func(dst, src int) {
		for vectors := range c.all() {
			copy(page(vectors, dst), page(vectors, src))
		}
	})
	for i := range m.Layers {
		layout := layoutOf(&m.Layers[i], config.KVBits)
		for j := range c.layers[i] {
			if layout.Data, err = c.arena.allocate(c.capacity * layout.CellStride); err != nil {
				return c, err
			}
			c.layers[i][j] = layout
		}
		if d := m.Layers[i].DeltaNet; d != nil {
			for range config.Sequences {
				c.states[i] = append(c.states[i], make([]float32, d.ValueHeads*d.KeySize*d.ValueSize+d.Convolution.Taps*d.QKV.Out))
			}
		}
	}
	return c, nil
}

// all yields each layer's keys and then its values.
func (c *cache) all() iter.Seq[*attention.Cache] {
	return func(yield func(*attention.Cache) bool) {
		for i := range 2 * len(c.layers) {
			if !yield(&c.layers[i/2][i%2]) {
				return
			}
		}
	}
}

func page(vectors *attention.Cache, i int) []byte {
	size := PageTokens * vectors.CellStride
	return vectors.Data[i*size:][:size]
}

func (c *cache) extend(spans []sched.Span) error {
	if err := c.Extend(spans); err != nil {
		return err
	}
	for _, span := range spans {
		cells := c.cells[span.Seq][:0]
		for _, page := range c.Pages(span.Seq) {
			for place := range PageTokens {
				cells = append(cells, int32(page*PageTokens+place))
			}
		}
		c.cells[span.Seq] = cells
	}
	return nil
}

func (c *cache) layer(i int) (keys, values attention.Cache) { return c.layers[i][0], c.layers[i][1] }
