package attention

import (
	"math"
	"slices"
	"unsafe"
)

// plain runs anywhere, and is the tests' reference for the other kernels. It rounds differently from them, but it too
// has one order of summation.
var plain = func() kernels {
	k := kernels{packedTile: 1, cap: plainCap, exponentiate: plainExponentiate, scale: plainScale, add: plainAdd, halve: plainHalve, scan: plainScan}
	for format := range formats {
		for i := range directTile {
			k.score[format][i] = func(p *pass) { p.plainScore(format, i+1) }
			k.weigh[format][i] = func(p *pass) { p.plainWeigh(format, i+1) }
		}
	}
	return k
}()

// each visits 16 elements of a cell at a time, once for each query.
func (p *pass) each(format Format, tile int, visit func(query, at, first int, elements [16]float32)) {
	queries := p.tiles * tile
	for at, cell := range unsafe.Slice(p.cells, p.end) {
		for head := range p.heads {
			vector := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(p.data), cell+head*p.headStride)), p.bytes)
			for first := 0; first < p.width; first += 16 {
				var elements [16]float32
				for i := range elements {
					elements[i] = format.element(vector, first+i)
				}
				for query := range queries {
					visit(head*queries+query, at, first, elements)
				}
			}
		}
	}
}

func (p *pass) plainScore(format Format, tile int) {
	lanes := p.heads * p.tiles * tile
	scores, queries := unsafe.Slice(p.scores, lanes*scoreStride), unsafe.Slice(p.vectors, lanes*p.width)
	p.each(format, tile, func(query, at, first int, key [16]float32) {
		var dot float32
		for i, q := range queries[query/tile*tile*p.width+first*tile+query%tile*16:][:16] {
			dot += q * key[i]
		}
		if first > 0 {
			dot += scores[query*scoreStride+at]
		}
		scores[query*scoreStride+at] = dot
	})
}

func (p *pass) plainWeigh(format Format, tile int) {
	lanes := p.heads * p.tiles * tile
	weights, sums := unsafe.Slice(p.scores, lanes*scoreStride), unsafe.Slice(p.vectors, lanes*p.width)
	p.each(format, tile, func(query, at, first int, value [16]float32) {
		sum, weight := sums[query*p.width+first:][:16], weights[query*scoreStride+at]
		for i := range sum {
			sum[i] += weight * value[i]
		}
	})
}

func plainCap(x *float32, n int, limit float32) {
	scores := unsafe.Slice(x, n)
	for i, score := range scores {
		scores[i] = limit * float32(math.Tanh(float64(score)*math.Ln2/2))
	}
}

func plainExponentiate(x *float32, n int) (most, total float32) {
	scores := unsafe.Slice(x, n)
	most = float32(math.Ceil(float64(slices.Max(scores))))
	for i, score := range scores {
		if scores[i] = float32(math.Exp2(float64(score - most))); score-most < leastExponent {
			scores[i] = 0
		}
		total += scores[i]
	}
	return most, total
}

func plainScale(dst, src *float32, n, stride int, factor float32) {
	scaled := unsafe.Slice(dst, (n/16-1)*stride+16)
	for i, value := range unsafe.Slice(src, n) {
		scaled[i/16*stride+i%16] = value * factor
	}
}

func plainAdd(dst, src *float32, n int, a, b float32) {
	sums := unsafe.Slice(dst, n)
	for i, value := range unsafe.Slice(src, n) {
		sums[i] = sums[i]*a + value*b
	}
}

func plainHalve(dst *uint16, src *float32, n int) {
	halves := unsafe.Slice(dst, n)
	for i, value := range unsafe.Slice(src, n) {
		halves[i] = half(value)
	}
}

func plainScan(set *uint64, mask *uint16, words int, seen *[16]uint16) {
	scanValues(unsafe.Slice(set, words), unsafe.Slice(mask, 64*words), seen)
}
