package cuda

import (
	"math"
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// shape is all that the launches of a step depend on. The rest reaches the kernels in the plan.
type shape struct{ tokens, tiles int }

// layout has the offsets of a plan's arrays in bytes. The tokens come first.
type layout struct{ tiles, picks, angles, tables int }

func (s shape) layout(m *model.Model) (l layout) {
	l.tiles = s.tokens * int(unsafe.Sizeof(token{}))
	l.picks = l.tiles + s.tiles*int(unsafe.Sizeof(tile{}))
	l.angles = l.picks + 4*s.tokens
	l.tables = l.angles + 4*len(m.Ropes)*s.tokens*heads(m).HeadSize
	return l
}

// plan tells the device about a step, in one copy.
type plan struct {
	host driver.Pinned[byte]
	at   driver.Pointer
}

func newPlan(device *driver.Device, m *model.Model, sequences, pages int) plan {
	largest := shape{batch, batch * parts(heads(m).Heads/heads(m).KVHeads, tileQueries)}
	size := largest.layout(m).tables + 4*min(sequences, batch)*pages
	return plan{driver.NewPinned[byte](device, size), device.Allocate(size)}
}

func shapeOf(m *model.Model, spans []sched.Span) (s shape, rows int) {
	for _, span := range spans {
		s.tokens += len(span.Tokens)
		s.tiles += parts(len(span.Tokens)*heads(m).Heads/heads(m).KVHeads, tileQueries)
		rows += span.Rows
	}
	return s, rows
}

// send takes spans that the table has made room for.
func (p plan) send(device *driver.Device, m *model.Model, s shape, spans []sched.Span, table *kv.Table) {
	l, group := s.layout(m), heads(m).Heads/heads(m).KVHeads
	tokens, tiles := emptyAt[token](p.host), emptyAt[tile](p.host[l.tiles:])
	picks, tables := emptyAt[int32](p.host[l.picks:]), emptyAt[int32](p.host[l.tables:])
	for _, span := range spans {
		end := (len(tokens) + len(span.Tokens)) * group
		for first := len(tokens) * group; first < end; first += tileQueries {
			tiles = append(tiles, tile{int32(first), int32(min(tileQueries, end-first)), int32(len(tables))})
		}
		pages, start := table.Pages(span.Seq), table.Len(span.Seq)-len(span.Tokens)
		for i, id := range span.Tokens {
			if i >= len(span.Tokens)-span.Rows {
				picks = append(picks, int32(len(tokens)))
			}
			tokens = append(tokens, token{id, int32(start + i), int32(pages[(start+i)/pageTokens])})
		}
		for _, page := range pages {
			tables = append(tables, int32(page))
		}
	}
	// The host has the double precision that a late position needs.
	angles := emptyAt[float32](p.host[l.angles:])
	for _, rope := range m.Ropes {
		for _, t := range tokens {
			row := angles[len(angles):][:heads(m).HeadSize]
			for i, frequency := range rope.Frequencies {
				sin, cos := math.Sincos(float64(t.position) * frequency)
				row[i], row[heads(m).HeadSize/2+i] = float32(cos*rope.Scale), float32(sin*rope.Scale)
			}
			angles = angles[:len(angles)+heads(m).HeadSize]
		}
	}
	p.host[:l.tables+4*len(tables)].Send(device, p.at)
}

// emptyAt returns a slice that grows in that memory.
func emptyAt[T any](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), len(memory)/int(unsafe.Sizeof(*new(T))))[:0]
}
