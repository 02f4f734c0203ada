package kernel

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
)

const (
	// MaxQueries is the most that attend at once, and so share each read of the cache from memory.
	MaxQueries = 48
	// stretch is the number of tokens that all queries finish before any goes on.
	stretch = chunkSteps
)

// Query is one head of one token.
type Query struct {
	Vector []float32
	// It sees the tokens from From and before To.
	From, To int
	Result   *Partial
}

// Partial is a query's attention over some of its tokens.
type Partial struct {
	// Sum is the weighted sum of values. The weights are 2^(score − most), and add up to total.
	Sum         []float32
	most, total float32
}

type attention struct {
	queries, weighed [MaxQueries][chunkSteps]float32 // A row holds the widest head.
	scores           [pageQueries][stretch]float32
	rounded          [arch.MaxHeadSize]uint16
}

// Attend computes queries of one KV head, whose From and To never fall. The head's share of a sequence's i-th
// page is at memory[offsets[i]:], and one more offset follows the last.
func (p *Pages) Attend(queries []Query, scale float32, memory []byte, offsets []int, scratch *Scratch) {
	a := &scratch.attention
	for i, q := range queries {
		clear(a.queries[i][:p.headSize])
		p.set.Add(a.queries[i][:p.headSize], q.Vector, scale*math.Log2E)
		clear(a.weighed[i][:roundUp(p.headSize, 32)])
		q.Result.most, q.Result.total = -math.MaxFloat32, 0
	}
	for start := queries[0].From / stretch * stretch; start < queries[len(queries)-1].To; start += stretch {
		for first := 0; first < len(queries); first += pageQueries {
			few := queries[first:min(first+pageQueries, len(queries))]
			from, to := max(few[0].From, start), min(few[len(few)-1].To, start+stretch)
			if from >= to {
				continue
			}
			from, to = from/PageTokens*PageTokens, roundUp(to, PageTokens)
			table, pages := &offsets[from/PageTokens : to/PageTokens+1][0], (to-from)/PageTokens
			p.score[len(few)-1](&a.scores[0][0], &a.queries[first][0], &memory[0], &memory[p.keyScales], table, pages, p.headSize)
			for i, q := range few {
				p.soften(a.scores[i][:to-from], q.From-from, q.To-from, q.Result, a.weighed[first+i][:p.headSize])
			}
			for element := 0; element < p.headSize; element += 32 {
				values := &memory[p.values+element*PageTokens*p.bits/8]
				p.weigh[len(few)-1](&a.weighed[first][element], &a.scores[0][0], values, &memory[p.valueScales], table, pages, PageTokens)
			}
		}
	}
	for i, q := range queries {
		copy(q.Result.Sum, a.weighed[i][:p.headSize])
	}
}

// soften turns scores into weights, with 0 outside from and to, and brings the sum so far to their scale.
func (p *Pages) soften(scores []float32, from, to int, r *Partial, sum []float32) {
	hidden := float32(math.Inf(-1))
	for i := range min(from, len(scores)) {
		scores[i] = hidden
	}
	for i := max(to, 0); i < len(scores); i++ {
		scores[i] = hidden
	}
	if most := p.set.greatest(scores); most > r.most {
		if r.total > 0 {
			shrink := exp2(max(r.most-most, -60))
			for i := range sum {
				sum[i] *= shrink
			}
			r.total *= shrink
		}
		r.most = most
	}
	r.total += p.set.exponentiate(scores, r.most)
}

// Join sets dst to a query's attention over the tokens of all its parts.
func (s *Set) Join(dst []float32, parts []Partial) {
	most, total := parts[0].most, float32(0)
	for _, part := range parts {
		most = max(most, part.most)
	}
	for _, part := range parts {
		total += part.total * exp2(part.most-most)
	}
	clear(dst)
	for _, part := range parts {
		s.Add(dst, part.Sum, exp2(part.most-most)/total)
	}
}
