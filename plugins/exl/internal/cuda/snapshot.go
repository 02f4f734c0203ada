package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

var _ kvcache.Snapshotter = (*Model)(nil)

// Layout implements [kvcache.Snapshotter]. Its number goes up with any change to the pages or to what is put in them.
func (m *Model) Layout() string { return fmt.Sprintln("exl cuda 1", pageTokens, pageBytes(m.Model)) }

// StateSize implements [kvcache.Snapshotter]. A state is the sequence's pages, in order.
func (m *Model) StateSize(s sched.Seq) int { return len(m.table.Pages(s)) * pageBytes(m.Model) }

// Save implements [kvcache.Snapshotter].
func (m *Model) Save(s sched.Seq, state []byte) error {
	if err := m.copyPages(s, state, driver.Pinned[byte].Receive); err != nil {
		return err
	}
	// The rest of the last page may hold what another conversation left there. A head has its keys by
	// token, and then its values by element.
	if used, keyBytes := m.table.Len(s)%pageTokens, 2*headWidth(m.Model); used > 0 {
		for head := range slices.Chunk(state[len(state)-pageBytes(m.Model):], 2*pageTokens*keyBytes) {
			clear(head[used*keyBytes : pageTokens*keyBytes])
			for element := range slices.Chunk(head[pageTokens*keyBytes:], 2*pageTokens) {
				clear(element[2*used:])
			}
		}
	}
	return nil
}

// Restore implements [kvcache.Snapshotter].
func (m *Model) Restore(s sched.Seq, n int, state []byte) error {
	if len(state) != parts(n, pageTokens)*pageBytes(m.Model) {
		return fmt.Errorf("a state of %d bytes does not hold %d tokens", len(state), n)
	}
	full := m.table.Extend([]sched.Span{{Seq: s, Tokens: make([]int32, n)}})
	return cmp.Or(full, m.copyPages(s, state, driver.Pinned[byte].Send))
}

// copyPages needs no pinned memory: the driver stages any other, and Do waits for it.
func (m *Model) copyPages(s sched.Seq, state []byte, transfer func(driver.Pinned[byte], *driver.Device, driver.Pointer)) error {
	defer runtime.KeepAlive(state)
	size := pageBytes(m.Model)
	return m.device.Do(func() {
		for i, page := range m.table.Pages(s) {
			transfer(state[i*size:][:size], m.device, m.cache.Plus(page*size))
		}
	})
}
