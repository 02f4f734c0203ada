package cuda

import (
	"math"
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// shape is everything that a step's launches depend on. All else reaches the kernels through the plan.
type shape struct{ tokens, spans int }

// tileCount bounds the number of attention tiles, however the tokens are divided into spans. queries is the number of
// query heads for each KV head.
func (s shape) tileCount(queries int) int {
	return (s.tokens*queries + s.spans*(tileQueries-1)) / tileQueries
}

// layout has the offsets of a plan's arrays in bytes. The tokens come first.
type layout struct {
	shape
	spanList, picks, tables int
	// tiles is keyed by the number of query heads for each KV head. angles is indexed by RoPE variant.
	tiles  map[int]int
	angles []int
}

func (s shape) layOut(m *model.Model) layout {
	l, end := layout{shape: s, tiles: map[int]int{}}, s.tokens*int(unsafe.Sizeof(token{}))
	take := func(count int, size uintptr) int {
		end += count * int(size)
		return end - count*int(size)
	}
	l.spanList, l.picks = take(s.spans, unsafe.Sizeof(span{})), take(s.tokens, 4)
	for _, layer := range m.Layers {
		if a := layer.Attention; a != nil && l.tiles[a.Heads/a.KVHeads] == 0 {
			l.tiles[a.Heads/a.KVHeads] = take(s.tileCount(a.Heads/a.KVHeads), unsafe.Sizeof(tile{}))
		}
	}
	for _, rope := range m.Ropes {
		l.angles = append(l.angles, take(s.tokens*(2*len(rope.Frequencies)+1), 4))
	}
	l.tables = end
	return l
}

// plan is the description of a step that the cards get in one copy: positions, spans, RoPE angles and page tables.
type plan struct {
	model           *model.Model
	memory, written driver.Pinned[byte]
}

func planBytes(p kv.Plan) int {
	spans := min(p.Sequences, batch)
	return shape{batch, spans}.layOut(p.Model).tables + 4*spans*p.Pages(kv.Full)*int(kv.Pools)
}

// write fills in the plan for spans that the cache has room for. It returns the layout, and the number of rows of
// logits. starts has each span's first position, or is nil for the positions of the cache's last step.
func (p *plan) write(given []sched.Span, cache *kv.Cache, starts []int) (layout, int) {
	s := shape{spans: len(given)}
	for _, span := range given {
		s.tokens += len(span.Tokens)
	}
	l := s.layOut(p.model)
	tokens, spans := emptyAt[token](p.memory), emptyAt[span](p.memory[l.spanList:])
	picks, tables := emptyAt[int32](p.memory[l.picks:]), emptyAt[[kv.Pools]int32](p.memory[l.tables:])
	for i, g := range given {
		before, count := cache.Before(g.Seq), len(g.Tokens)
		if starts != nil {
			before.Len = starts[i]
		}
		spans = append(spans, span{int32(g.Seq), int32(len(tokens)), int32(before.Len), int32(count), int32(before.Committed), int32(cache.Extent(g.Seq).Committed)})
		for j := range count {
			if j >= count-g.Rows {
				picks = append(picks, int32(len(tokens)))
			}
			tokens = append(tokens, token{int32(before.Len + j), int32(len(tables)), int32(i)})
		}
		table := tables[len(tables):][:len(cache.Pages(kv.Full, g.Seq))]
		for pool := range kv.Pools {
			for j, page := range cache.Pages(pool, g.Seq) {
				table[j][pool] = int32(page)
			}
		}
		tables = tables[:len(tables)+len(table)]
	}
	for queries, offset := range l.tiles {
		writeTiles(emptyAt[tile](p.memory[offset:])[:s.tileCount(queries)], spans, int32(queries))
	}
	for i, offset := range l.angles {
		writeAngles(emptyAt[float32](p.memory[offset:]), tokens, &p.model.Ropes[i])
	}
	p.written = p.memory[:l.tables+4*len(tables)*int(kv.Pools)]
	return l, len(picks)
}

func writeTiles(tiles []tile, spans []span, queries int32) {
	for _, s := range spans {
		for first, end := s.row*queries, (s.row+s.count)*queries; first < end; first += tileQueries {
			tiles[0], tiles = tile{first, min(tileQueries, end-first)}, tiles[1:]
		}
	}
	clear(tiles)
}

// writeAngles computes the RoPE cosines and sines. It runs on the host, since large positions need double precision.
func writeAngles(angles []float32, tokens []token, rope *model.Rope) {
	half := len(rope.Frequencies)
	for i, t := range tokens {
		row := angles[i*(2*half+1) : (i+1)*(2*half+1)]
		for j, frequency := range rope.Frequencies {
			sin, cos := math.Sincos(float64(t.position) * frequency)
			row[j], row[half+j] = float32(cos*rope.Scale), float32(sin*rope.Scale)
		}
		if row[2*half] = 1; rope.Config.QueryGrowth != 0 {
			row[2*half] = rope.QueryScale(int(t.position))
		}
	}
}

// emptyAt returns an empty slice whose capacity is the given memory.
func emptyAt[T any](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), len(memory)/int(unsafe.Sizeof(*new(T))))[:0]
}
