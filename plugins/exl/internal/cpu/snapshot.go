package cpu

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Layout implements [kvcache.Snapshotter]. Raise its number with any change to the format or the contents of pages and
// states, or old snapshots will be trusted.
func (m *Model) Layout() string {
	return fmt.Sprintln("exl cpu 3", m.config.Kernels.Label, m.config.KVBits, m.Cache.Layout())
}

// CopyPage implements [kv.Memory], as do the methods below.
func (m *memory) CopyPage(pool kv.Pool, dst, src int) {
	for _, vectors := range m.pools[pool] {
		copy(page(vectors, dst), page(vectors, src))
	}
}

func (m *memory) SavePage(pool kv.Pool, at, tokens int, to []byte) error {
	for _, vectors := range m.pools[pool] {
		stored := page(vectors, at)
		clear(to[copy(to, stored[:tokens*vectors.CellStride]):len(stored)])
		to = to[len(stored):]
	}
	return nil
}

func (m *memory) LoadPage(pool kv.Pool, at int, from []byte) error {
	for _, vectors := range m.pools[pool] {
		from = from[copy(page(vectors, at), from):]
	}
	return nil
}

func (m *memory) CopyState(dst, src sched.Seq) {
	for layer := range m.states {
		copy(m.state(layer, dst), m.state(layer, src))
	}
}

func (m *memory) SavedStateBytes(e kv.Extent) (bytes int) {
	for _, states := range m.states {
		if states.floats != nil {
			bytes += 4 * states.LiveFloats(e)
		}
	}
	return bytes
}

func (m *memory) SaveState(s sched.Seq, e kv.Extent, to []byte) error {
	m.liveState(s, e, func(live []float32) { to = to[copy(to, team.View[byte](live)):] })
	return nil
}

func (m *memory) LoadState(s sched.Seq, e kv.Extent, from []byte) error {
	m.liveState(s, e, func(live []float32) { from = from[copy(team.View[byte](live), from):] })
	return nil
}

func (m *memory) liveState(s sched.Seq, e kv.Extent, visit func([]float32)) {
	for layer, states := range m.states {
		if states.floats != nil {
			states.Live(m.state(layer, s), e, visit)
		}
	}
}
