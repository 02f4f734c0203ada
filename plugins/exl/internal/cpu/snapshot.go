package cpu

import (
	"fmt"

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
	for i, at := range c.Pages(s) {
		for vectors := range c.all() {
			stored := page(vectors, at)
			// The rest of the last page may hold what another conversation left there.
			used := copy(state, stored[:min(PageTokens, c.Len(s)-i*PageTokens)*vectors.CellStride])
			clear(state[used:len(stored)])
			state = state[len(stored):]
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
	for _, at := range c.Pages(s) {
		for vectors := range c.all() {
			state = state[copy(page(vectors, at), state):]
		}
	}
	return nil
}
