package cuda

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
)

// cache is a card's share of the pages and of the recurrent states.
type cache struct {
	pools [kv.Pools]array
	// homes is by layer, for those that store keys and values.
	homes        map[int]home
	states       array
	stateOffsets map[*model.DeltaNet]int
	// convolved is a buffer whose size depends on the number of sequences.
	convolved driver.Pointer
}

// array has an entry for each page or sequence, with all the card's layers.
type array struct {
	at   driver.Pointer
	size int
}

func (a array) entry(i int) driver.Pointer { return a.at.Plus(i * a.size) }

// home is a layer's place in the pages of a pool.
type home struct {
	pool   kv.Pool
	offset int
}

// vectorBytes are those of a key or a value: its codes, and its scales.
func vectorBytes(a *model.Attention, bits int) (codes, scales int) {
	if bits < 16 {
		scales = 2 * headWidth(a) / 32
	}
	return headWidth(a) * bits / 8, scales
}

// Needs says how the cards keep a model's sequences, with numbers of that many bits.
func Needs(m *model.Model, bits int) kv.Needs {
	return kv.Needs{Model: m, PageTokens: pageTokens, Batch: batch, StateBytes: stateBytes, TokenBytes: func(a *model.Attention) int {
		codes, scales := vectorBytes(a, bits)
		return 2 * a.KVHeads * (codes + scales)
	}}
}

// Reserve allocates the cache, once.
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
	c.homes, c.stateOffsets = map[int]home{}, map[*model.DeltaNet]int{}
	convolved := 0
	for i := c.First; i < c.endWithMTP(c.Model); i++ {
		if a, d := c.Layer(i).Attention, c.Layer(i).DeltaNet; d != nil {
			c.stateOffsets[d], convolved = c.states.size, max(convolved, convolvedBytes(d, p.Sequences))
			c.states.size += stateBytes(d)
		} else if pool := p.Pool(a); a.Stores() {
			c.homes[i] = home{pool, c.pools[pool].size}
			c.pools[pool].size += pageTokens * p.TokenBytes(a)
		}
	}
	// Attention reads whole pages, so what was never stored must be finite.
	for pool := range kv.Pools {
		c.pools[pool].at = c.device.Zeros(p.Pages(pool) * c.pools[pool].size)
	}
	c.states.at, c.convolved = c.device.Zeros(p.Sequences*c.states.size), c.device.Allocate(convolved)
	c.plan = c.device.Allocate(planBytes(p))
}

// Layout implements [kvcache.Snapshotter]. Its number goes up with any change to the pages and states or to what is put in
// them. A snapshot goes by layer, so it fits any placement.
func (m *Model) Layout() string { return fmt.Sprintln("exl cuda 2", m.bits, m.Cache.Layout()) }
