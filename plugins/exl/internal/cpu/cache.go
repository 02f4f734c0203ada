package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// cache is the KV cache. A page has a share for each layer and KV head.
type cache struct {
	*kv.Table
	layout              *kernel.Pages
	capacity, pageBytes int
	heads               int
	arena               arena
	memory              []byte
	// offsets has, for each sequence of this step, where its pages begin, as [kernel.Pages.Attend] takes them.
	offsets [][]int
}

// KVBytesPerToken is what a token takes in the cache.
func KVBytesPerToken(m *arch.Model, bits int) int64 {
	return int64(len(m.Layers)) * int64(m.KVHeads) * int64(kernel.Portable.Pages(m.HeadSize, bits).Bytes()) / kernel.PageTokens
}

func newCache(m *arch.Model, config Config) (c *cache, err error) {
	pages := (config.KVTokens + kernel.PageTokens - 1) / kernel.PageTokens
	c = &cache{
		layout: config.Kernels.Pages(m.HeadSize, config.KVBits), heads: m.KVHeads, offsets: make([][]int, config.Sequences),
		capacity: pages * kernel.PageTokens, pageBytes: int(KVBytesPerToken(m, config.KVBits)) * kernel.PageTokens,
	}
	c.Table = kv.New(config.Sequences, pages, kernel.PageTokens, func(dst, src int) {
		copy(c.memory[dst*c.pageBytes:][:c.pageBytes], c.memory[src*c.pageBytes:])
	})
	c.memory, err = c.arena.allocate(pages * c.pageBytes)
	return c, err
}

func (c *cache) extend(spans []sched.Span) error {
	if err := c.Extend(spans); err != nil {
		return err
	}
	for _, span := range spans {
		offsets := c.offsets[span.Seq][:0]
		for _, page := range c.Pages(span.Seq) {
			offsets = append(offsets, page*c.pageBytes)
		}
		// The kernels fetch ahead by the last offset, and the next head's first page is likely to be read next.
		c.offsets[span.Seq] = append(offsets, offsets[0]+c.layout.Bytes())
	}
	return nil
}

// shares returns the memory in which a head's share of each page lies at the page's offset.
func (c *cache) shares(layer, head int) []byte {
	return c.memory[(layer*c.heads+head)*c.layout.Bytes():]
}
