package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/deltanet"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/attention"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// PageTokens is the number of tokens in a page of the KV cache.
const PageTokens = 32

// cache is the KV cache, and the recurrent states.
type cache struct {
	*kv.Cache
	memory
	size kv.Size
	// cells maps each position to its cell in the cache, by pool and by sequence. It is valid only for this step's sequences.
	cells [kv.Pools][][]int32
}

type memory struct {
	// layers has the keys and the values of each layer that stores any, by page, by token and then by KV head.
	layers [][2]attention.Cache
	// pools points to those same keys and values, by the pool that they are in.
	pools [kv.Pools][]*attention.Cache
	// states is by layer.
	states []states
	arena  arena
}

// states holds one recurrent layer's state for every sequence.
type states struct {
	deltanet.Shape
	floats []float32
}

func layoutOf(a *model.Attention, bits int) attention.Cache {
	format := attention.F16
	switch bits {
	case 8:
		format = attention.Q8
	case 4:
		format = attention.Q4
	}
	bytes := format.Bytes(a.HeadSize)
	return attention.Cache{Format: format, Width: format.Pad(a.HeadSize), CellStride: a.KVHeads * bytes, HeadStride: bytes}
}

// Needs describes the memory layout of a model's KV cache on the CPU, at the given bits per element.
func Needs(m *model.Model, bits int) kv.Needs {
	return kv.Needs{
		Model: m, PageTokens: PageTokens, Batch: batch,
		TokenBytes: func(a *model.Attention) int { return 2 * layoutOf(a, bits).CellStride },
		StateBytes: func(d *model.DeltaNet) int { return 4 * new(deltanet.ShapeOf(d)).Floats() },
	}
}

func newCache(m *model.Model, config Config) (*cache, error) {
	plan := kv.Plan{Needs: Needs(m, config.KVBits), Size: kv.Size{Sequences: config.Sequences, Tokens: config.KVTokens, Window: config.Window}}
	c := &cache{size: plan.Size, memory: memory{layers: make([][2]attention.Cache, m.LayersWithMTP()), states: make([]states, len(m.Layers))}}
	c.Cache = kv.NewCache(plan, &c.memory)
	for pool := range c.cells {
		c.cells[pool] = make([][]int32, config.Sequences)
	}
	for i := range m.LayersWithMTP() {
		layer := m.Layer(i)
		data, err := c.arena.allocate(int(plan.LayerBytes(i)))
		if err != nil {
			return c, err
		}
		if a := layer.Attention; a == nil {
			c.states[i] = states{deltanet.ShapeOf(layer.DeltaNet), team.View[float32](data)}
		} else if a.HasOwnKV() {
			for j := range c.layers[i] {
				vectors, pool := &c.layers[i][j], plan.Pool(a)
				*vectors = layoutOf(a, config.KVBits)
				vectors.Data, c.pools[pool] = data[j*len(data)/2:][:len(data)/2], append(c.pools[pool], vectors)
			}
		}
	}
	return c, nil
}

func page(vectors *attention.Cache, i int) []byte {
	size := PageTokens * vectors.CellStride
	return vectors.Data[i*size:][:size]
}

// state returns a sequence's recurrent state in a layer, or nil for an attention layer.
func (m *memory) state(layer int, s sched.Seq) []float32 {
	states := &m.states[layer]
	if states.floats == nil {
		return nil
	}
	return row(states.floats, int(s), states.Floats())
}

func (c *cache) extend(spans []sched.Span) error {
	if err := c.Extend(spans); err != nil {
		return err
	}
	c.findCells(spans)
	return nil
}

func (c *cache) findCells(spans []sched.Span) {
	for pool := range kv.Pools {
		for _, span := range spans {
			cells := c.cells[pool][span.Seq][:0]
			for _, page := range c.Pages(pool, span.Seq) {
				for place := range PageTokens {
					cells = append(cells, int32(page*PageTokens+place))
				}
			}
			c.cells[pool][span.Seq] = cells
		}
	}
}

// cellsOf returns the cell of each position of a sequence that is in this step.
func (c *cache) cellsOf(a *model.Attention, s sched.Seq) []int32 { return c.cells[c.size.Pool(a)][s] }

func (c *cache) layer(i int) (keys, values attention.Cache) { return c.layers[i][0], c.layers[i][1] }
