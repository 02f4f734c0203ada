package cuda

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
)

// cache is the part of the KV pages and recurrent states that lies on one card.
type cache struct {
	pools [kv.Pools]array
	// locations is keyed by layer, for the layers that store keys and values.
	locations    map[int]location
	states       array
	stateOffsets map[*model.DeltaNet]int
	// convolved is a scratch buffer. It is here because its size depends on the number of sequences.
	convolved driver.Pointer
}

// array is a device array with an entry for each page or each sequence. An entry covers all of the card's layers.
type array struct {
	at   driver.Pointer
	size int
}

func (a array) entry(i int) driver.Pointer { return a.at.Plus(i * a.size) }

// location is a layer's pool, and its byte offset within each page.
type location struct {
	pool   kv.Pool
	offset int
}

// vectorBytes returns the size of one key or value: its quantized codes, and its scales.
func vectorBytes(a *model.Attention, bits int) (codes, scales int) {
	if bits < 16 {
		scales = 2 * headWidth(a) / 32
	}
	return headWidth(a) * bits / 8, scales
}

// Needs describes the memory layout of a model's KV cache on GPUs, at the given bits per element.
func Needs(m *model.Model, bits int) kv.Needs {
	return kv.Needs{Model: m, PageTokens: pageTokens, Batch: batch, StateBytes: stateBytes, TokenBytes: func(a *model.Attention) int {
		codes, scales := vectorBytes(a, bits)
		return 2 * a.KVHeads * (codes + scales)
	}}
}

// Reserve allocates the KV cache. It must be called once, before the first step.
func (m *Model) Reserve(size kv.Size) error {
	p := kv.Plan{Needs: Needs(m.Model, m.bits), Size: size}
	m.Cache, m.plan = kv.NewCache(p, memory(m.cards)), &plan{model: m.Model}
	for _, c := range m.cards {
		if err := c.device.Do(func() { c.reserve(p) }); err != nil {
			return err
		}
	}
	device := m.cards[0].device
	if err := device.Do(func() { m.plan.memory = driver.NewPinned[byte](device, planBytes(p)) }); err != nil || m.MTP == nil {
		return err
	}
	return m.addMTP(p)
}

func (c *card) reserve(p kv.Plan) {
	c.locations, c.stateOffsets = map[int]location{}, map[*model.DeltaNet]int{}
	convolved := 0
	for i := c.First; i < c.endWithMTP(c.Model); i++ {
		if a, d := c.Layer(i).Attention, c.Layer(i).DeltaNet; d != nil {
			c.stateOffsets[d], convolved = c.states.size, max(convolved, convolvedBytes(d, p.Sequences))
			c.states.size += stateBytes(d)
		} else if pool := p.Pool(a); a.HasOwnKV() {
			c.locations[i] = location{pool, c.pools[pool].size}
			c.pools[pool].size += pageTokens * p.TokenBytes(a)
		}
	}
	// Attention reads whole pages, so unwritten memory must not hold NaNs or infinities.
	for pool := range kv.Pools {
		c.pools[pool].at = c.device.Zeros(p.Pages(pool) * c.pools[pool].size)
	}
	c.states.at, c.convolved = c.device.Zeros(p.Sequences*c.states.size), c.device.Allocate(convolved)
	c.plan = c.device.Allocate(planBytes(p))
}

// Layout implements [kvcache.Snapshotter]. Raise its number with any change to the format or the contents of pages and
// states, or old snapshots will be trusted. A snapshot is ordered by layer, so it fits any placement.
func (m *Model) Layout() string { return fmt.Sprintln("exl cuda 2", m.bits, m.Cache.Layout()) }
