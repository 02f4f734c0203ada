package offload

import (
	"cmp"
	"slices"
	"sort"
)

const (
	// MaxSequences is libllama's limit.
	MaxSequences = 256
	// maxIdle caps the sequences beyond the running ones, which make up the prefix cache.
	maxIdle = 64
	// Idle sequences may enlarge a cache by 1/idleShare.
	idleShare = 8
	// cellStep is what libllama rounds every cache up to.
	cellStep = 256
)

// Cache is one of a block's KV caches.
type Cache struct {
	// K and V are the numbers of key and value elements in a cell.
	K, V int
	// Window is how many of a sequence's last tokens it keeps, or 0 for all.
	Window int
	// Ratio is how many tokens are compressed into a cell, or 0 for one.
	Ratio int
}

// Shape is the size of a context's KV cache, in libllama's terms.
type Shape struct {
	Sequences int
	// Streams is 1 for a unified KV cache, and otherwise equals Sequences.
	Streams int
	// Cells is the length of a stream.
	Cells int
}

// Shape lays out a KV cache of kvTokens. A model that needs a stream for each sequence may get fewer than c.Parallel.
func (c Context) Shape(m Model, kvTokens int) Shape {
	if m.Streams {
		length := max(min(c.Length, kvTokens), 1)
		n := min(max(kvTokens/length, 1), c.Parallel)
		return Shape{Sequences: n, Streams: n, Cells: padded(max(length, c.Batch))}
	}
	s := Shape{Sequences: c.Parallel, Streams: 1, Cells: padded(max(kvTokens, c.Batch))}
	if m.Sparse.Pool > 0 {
		return s // Keep no idle sequences: libllama reserves room to pool the whole cache for each one.
	}
	least := c.cacheBytes(m, s)
	s.Sequences += sort.Search(min(maxIdle, MaxSequences-c.Parallel), func(idle int) bool {
		return c.cacheBytes(m, Shape{c.Parallel + idle + 1, 1, s.Cells}) > least+least/idleShare
	})
	return s
}

// CacheBytes is what libllama allocates for a cache of that many tokens.
func (c Context) CacheBytes(m Model, kvTokens int) int64 {
	return c.cacheBytes(m, c.Shape(m, kvTokens))
}

func (c Context) cacheBytes(m Model, s Shape) (bytes int64) {
	for _, l := range m.Layers {
		bytes += c.layerBytes(m, l, s)
	}
	return bytes
}

func (c Context) layerBytes(m Model, l Layer, s Shape) int64 {
	bytes := float64(l.State) * float64(s.Sequences*m.Rollback.states())
	for i, cache := range l.Caches {
		if c.NoFlashAttention && i == 0 && cache.V > 0 {
			cache.V = max(cache.V, m.WidestV) // Without flash attention, all values are padded alike.
		}
		bytes += c.cellBytes(cache) * float64(c.cells(cache, s)*s.Streams)
	}
	return int64(min(bytes, maxBytes))
}

func (c Context) cellBytes(cache Cache) float64 {
	return (float64(cache.K)*c.KBits + float64(cache.V)*c.VBits) / 8
}

// maxBytes keeps the sums from overflowing, whatever a header says.
const maxBytes = 1 << 50

func (c Context) cells(cache Cache, s Shape) int {
	if cache.Window > 0 {
		return padded(min(s.Cells, cache.Window*s.Sequences/s.Streams+c.Batch))
	}
	return padded(s.Cells / cmp.Or(cache.Ratio, 1))
}

func padded(cells int) int { return max((cells+cellStep-1)/cellStep, 1) * cellStep }

// Windowed reports whether any block has a sliding window.
func (m Model) Windowed() bool {
	return slices.ContainsFunc(m.Layers, func(l Layer) bool { return len(l.Caches) > 0 && l.Caches[0].Window > 0 })
}

// Recurrent reports whether any block has a recurrent state.
func (m Model) Recurrent() bool {
	return slices.ContainsFunc(m.Layers, func(l Layer) bool { return l.State > 0 })
}
