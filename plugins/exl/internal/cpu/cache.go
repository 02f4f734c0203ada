package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/attention"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// PageTokens is the number of tokens in a page of the KV cache.
const PageTokens = 32

// cache is the KV cache. A page has each layer's keys and then its values, by token and then by KV head.
type cache struct {
	*kv.Table
	// layout is that of the first layer's keys.
	layout              attention.Cache
	capacity, pageBytes int
	arena               arena
	memory              []byte
	// cells has, for each sequence of this step, the cell of each position.
	cells [][]int32
}

func layoutOf(m *arch.Model, bits int) attention.Cache {
	format := attention.F16
	if bits == 8 {
		format = attention.Q8
	}
	bytes := format.Bytes(m.HeadSize)
	return attention.Cache{Format: format, Width: format.Pad(m.HeadSize), CellStride: m.KVHeads * bytes, HeadStride: bytes}
}

// KVBytesPerToken is what a token takes in the cache.
func KVBytesPerToken(m *arch.Model, bits int) int64 {
	return 2 * int64(len(m.Layers)) * int64(layoutOf(m, bits).CellStride)
}

func newCache(m *arch.Model, config Config) (c *cache, err error) {
	pages := (config.KVTokens + PageTokens - 1) / PageTokens
	c = &cache{
		layout: layoutOf(m, config.KVBits), cells: make([][]int32, config.Sequences),
		capacity: pages * PageTokens, pageBytes: int(KVBytesPerToken(m, config.KVBits)) * PageTokens,
	}
	c.Table = kv.New(config.Sequences, pages, PageTokens, func(dst, src int) {
		copy(c.memory[dst*c.pageBytes:][:c.pageBytes], c.memory[src*c.pageBytes:])
	})
	c.memory, err = c.arena.allocate(pages * c.pageBytes)
	return c, err
}

func (c *cache) extend(spans []sched.Span) error {
	if err := c.Extend(spans); err != nil {
		return err
	}
	pageCells := c.pageBytes / c.layout.CellStride
	for _, span := range spans {
		cells := c.cells[span.Seq][:0]
		for _, page := range c.Pages(span.Seq) {
			for place := range PageTokens {
				cells = append(cells, int32(page*pageCells+place))
			}
		}
		c.cells[span.Seq] = cells
	}
	return nil
}

func (c *cache) layer(i int) (keys, values attention.Cache) {
	keys, values = c.layout, c.layout
	bytes := PageTokens * c.layout.CellStride
	keys.Data, values.Data = c.memory[2*i*bytes:], c.memory[(2*i+1)*bytes:]
	return keys, values
}
