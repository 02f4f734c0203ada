package cpu

import (
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

var _ kvcache.Snapshotter = (*Model)(nil)

// Layout implements [kvcache.Snapshotter]. Its number goes up with any change to the pages or to what is put in them.
func (m *Model) Layout() string {
	return fmt.Sprintln("exl cpu 2", m.config.Kernels.Label, m.config.KVBits, PageTokens, m.cache.pageBytes)
}

// StateSize implements [kvcache.Snapshotter]. A state is the sequence's pages, in order.
func (m *Model) StateSize(s sched.Seq) int { return len(m.cache.Pages(s)) * m.cache.pageBytes }

// Save implements [kvcache.Snapshotter].
func (m *Model) Save(s sched.Seq, state []byte) error {
	c := m.cache
	for i, page := range c.Pages(s) {
		copy(state[i*c.pageBytes:], c.page(page))
	}
	// The rest of the last page may hold what another conversation left there.
	if used := c.Len(s) % PageTokens; used > 0 {
		for vectors := range slices.Chunk(state[len(state)-c.pageBytes:], PageTokens*c.layout.CellStride) {
			clear(vectors[used*c.layout.CellStride:])
		}
	}
	return nil
}

// Restore implements [kvcache.Snapshotter].
func (m *Model) Restore(s sched.Seq, n int, state []byte) error {
	c := m.cache
	if err := c.Extend([]sched.Span{{Seq: s, Tokens: make([]int32, n)}}); err != nil {
		return err
	}
	if len(state) != m.StateSize(s) {
		return fmt.Errorf("a state of %d bytes does not hold %d tokens", len(state), n)
	}
	for i, page := range c.Pages(s) {
		copy(c.page(page), state[i*c.pageBytes:])
	}
	return nil
}

func (c *cache) page(i int) []byte { return c.memory[i*c.pageBytes:][:c.pageBytes] }
