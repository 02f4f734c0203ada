package cuda

import (
	"iter"
	"runtime"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// memory implements [kv.Memory] over all the cards. A copy within a card fails only if the device is lost, which the
// next step reports.
type memory []*card

func (c *card) copyEntry(a array, dst, src int) {
	if a.size > 0 {
		_ = c.device.Do(func() { c.device.Copy(a.entry(dst), a.entry(src), a.size) })
	}
}

func (m memory) CopyPage(pool kv.Pool, dst, src int) {
	for _, c := range m {
		c.copyEntry(c.pools[pool], dst, src)
	}
}

func (m memory) CopyState(dst, src sched.Seq) {
	for _, c := range m {
		c.copyEntry(c.states, int(dst), int(src))
	}
}

// ranges yields the address and size of each part of a card's data, in the order that a snapshot stores them.
type ranges func(*card) iter.Seq2[driver.Pointer, int]

// transfer copies ranges to or from host. That need not be pinned: the driver stages other memory, and Do waits for it.
func (m memory) transfer(host []byte, of ranges, queue func(driver.Pinned[byte], *driver.Device, driver.Pointer)) error {
	defer runtime.KeepAlive(host)
	for _, c := range m {
		if err := c.device.Do(func() {
			for at, size := range of(c) {
				queue(host[:size], c.device, at)
				host = host[size:]
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func pageRanges(pool kv.Pool, page int) ranges {
	return func(c *card) iter.Seq2[driver.Pointer, int] {
		return func(yield func(driver.Pointer, int) bool) { yield(c.pools[pool].entry(page), c.pools[pool].size) }
	}
}

func (m memory) SavePage(pool kv.Pool, page, tokens int, to []byte) error {
	if err := m.transfer(to, pageRanges(pool, page), driver.Pinned[byte].Receive); err != nil || tokens == pageTokens {
		return err
	}
	for _, c := range m {
		for layer, location := range c.locations {
			if a := c.Layer(layer).Attention; location.pool == pool {
				codes, scales := vectorBytes(a, c.bits)
				size := pageTokens * (codes + scales)
				for plane := range slices.Chunk(to[location.offset:][:2*a.KVHeads*size], size) {
					clear(plane[tokens*codes : pageTokens*codes])
					clear(plane[pageTokens*codes+tokens*scales:])
				}
			}
		}
		to = to[c.pools[pool].size:]
	}
	return nil
}

func (m memory) LoadPage(pool kv.Pool, page int, from []byte) error {
	return m.transfer(from, pageRanges(pool, page), driver.Pinned[byte].Send)
}

// stateRanges yields each recurrent layer's matrices, if any token is committed, and then the rows of its ring buffer
// that are still needed.
func stateRanges(s sched.Seq, e kv.Extent) ranges {
	return func(c *card) iter.Seq2[driver.Pointer, int] {
		return func(yield func(driver.Pointer, int) bool) {
			for _, layer := range c.Layers[c.First:c.End] {
				d := layer.DeltaNet
				if d == nil {
					continue
				}
				state, row := c.states.entry(int(s)).Plus(c.stateOffsets[d]), 4*ringWidth(d)
				if e.Committed > 0 && !yield(state, 4*matrixFloats(d)) {
					return
				}
				for position := max(e.Committed+1-d.Convolution.Taps, 0); position < e.Len; position++ {
					if !yield(state.Plus(4*matrixFloats(d)+position%ringRows(d)*row), row) {
						return
					}
				}
			}
		}
	}
}

func (m memory) SavedStateBytes(e kv.Extent) (bytes int) {
	for _, c := range m {
		for _, size := range stateRanges(0, e)(c) {
			bytes += size
		}
	}
	return bytes
}

func (m memory) SaveState(s sched.Seq, e kv.Extent, to []byte) error {
	return m.transfer(to, stateRanges(s, e), driver.Pinned[byte].Receive)
}

func (m memory) LoadState(s sched.Seq, e kv.Extent, from []byte) error {
	return m.transfer(from, stateRanges(s, e), driver.Pinned[byte].Send)
}
