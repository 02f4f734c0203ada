package kernel

import (
	"math"
	"unsafe"

	"github.com/x448/float16"
)

const (
	// PageTokens is the number of tokens in a page of the KV cache.
	PageTokens = 32
	// pageQueries is the most queries that share a pass over a page.
	pageQueries = 3
)

// pageMultiplier multiplies each row of x by steps of 32 numbers in each page, which lie at an offset from
// data. It reads one offset more than there are pages. All rows are chunkSteps apart.
type pageMultiplier func(sums, x *float32, data, scales *byte, offsets *int, pages, steps int)

// pageRoutines have one multiplier for each number of queries. Scoring stores 32 sums for each page, from the
// same x. Weighing adds all pages to the same 32 sums, and moves on through x.
type pageRoutines struct{ score, weigh [pageQueries]pageMultiplier }

// Pages lays out one head's share of a page: the keys by element and then token, and the values by 32 elements
// and then token. In 8 bits, the tokens' scales for keys and for values follow.
type Pages struct {
	set            *Set
	headSize, bits int
	pageRoutines
	// These are offsets in bytes.
	values, keyScales, valueScales, end int
}

// Pages returns the layout for numbers of 16 or 8 bits.
func (s *Set) Pages(headSize, bits int) *Pages {
	p := &Pages{set: s, headSize: headSize, bits: bits, pageRoutines: s.pages[bits]}
	p.values = headSize * PageTokens * bits / 8
	p.end = p.values + roundUp(headSize, 32)*PageTokens*bits/8
	if bits == 8 {
		p.keyScales, p.valueScales, p.end = p.end, p.end+4*PageTokens, p.end+8*PageTokens
	}
	if s.pages == nil {
		for i := range pageQueries {
			p.score[i], p.weigh[i] = portablePages(bits, i+1, true), portablePages(bits, i+1, false)
		}
	}
	return p
}

// Bytes is the size of a head's share.
func (p *Pages) Bytes() int { return p.end }

// Store puts a token's key and value into a place of a head's share.
func (p *Pages) Store(share []byte, place int, key, value []float32, scratch *Scratch) {
	if p.bits == 16 {
		halves := scratch.rounded[:p.headSize]
		p.set.halve(halves, key)
		scatter(view[uint16](share)[place:], halves, PageTokens)
		p.set.halve(halves, value)
		storeValue(view[uint16](share[p.values:]), place, halves)
		return
	}
	bytes := view[int8](scratch.rounded[:])[:p.headSize]
	view[float32](share[p.keyScales:])[place] = roundToBytes(bytes, key)
	scatter(view[int8](share)[place:], bytes, PageTokens)
	view[float32](share[p.valueScales:])[place] = roundToBytes(bytes, value)
	storeValue(view[int8](share[p.values:]), place, bytes)
}

func storeValue[T any](dst []T, place int, value []T) {
	for start := 0; start < len(value); start += 32 {
		copy(dst[start*PageTokens+32*place:][:32], value[start:])
	}
}

// roundToBytes returns the value of 1, which is finite for the same reason as halve's results.
func roundToBytes(dst []int8, src []float32) (scale float32) {
	const rounder = 3 << 22 // Adding it leaves a whole number in the low bits.
	var most uint32
	for _, value := range src {
		most = max(most, math.Float32bits(value)&math.MaxInt32)
	}
	scale = math.Float32frombits(min(most, math.Float32bits(1e30)))/127 + 1e-20
	for i, value := range src {
		dst[i] = int8(math.Float32bits(value*(1/scale) + rounder))
	}
	return scale
}

func portablePages(bits, queries int, scoring bool) pageMultiplier {
	return func(sums, x *float32, data, scales *byte, offsets *int, pages, steps int) {
		allSums, inputs := unsafe.Slice(sums, queries*chunkSteps), unsafe.Slice(x, queries*chunkSteps)
		for page, offset := range unsafe.Slice(offsets, pages) {
			numbers := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(data), offset)), 32*steps*bits/8)
			for i := range 32 * steps {
				step, lane := i/32, i%32
				sum, input, token := lane, page*PageTokens+step, step
				if scoring {
					sum, input, token = page*PageTokens+lane, step, lane
				}
				var number float32
				if bits == 16 {
					number = float16.Frombits(view[uint16](numbers)[i]).Float32()
				} else {
					number = float32(int8(numbers[i])) * *(*float32)(unsafe.Add(unsafe.Pointer(scales), offset+4*token))
				}
				for query := range queries {
					if scoring && step == 0 {
						allSums[query*chunkSteps+sum] = 0
					}
					allSums[query*chunkSteps+sum] += inputs[query*chunkSteps+input] * number
				}
			}
		}
	}
}
