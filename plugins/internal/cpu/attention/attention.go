// Package attention is softmax attention over a KV cache on the CPU, for both engines. Start at [Driver.Run]. A [Plan]
// groups the rows that are computed together, and an [Ordering] makes one from ggml's mask.
//
// A query's result depends on the keys and values that it sees, in the order of their positions, and on nothing else.
// The positions are cut into spans of [Span]. Each span gives a partial result with one order of summation, whichever
// kernel computes it, and the partial results are joined in order. So threads may share out the spans of one query, and
// any batch, draft or number of threads gives the same bits. A new kernel must keep that order.
//
// Only the cells that a row sees are read, so idle sequences in a shared cache cost next to nothing.
package attention

//go:generate go run ./generate

import (
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// Span is the number of positions in a partial result. Changing it changes the bits of every result.
const Span = 256

// Vectors holds a vector for each row and head. Strides count elements.
type Vectors struct {
	Data                         []float32
	Width, RowStride, HeadStride int
}

func (v *Vectors) at(row, head int) []float32 {
	return v.Data[row*v.RowStride+head*v.HeadStride:][:v.Width]
}

// Problem is one layer's attention.
type Problem struct {
	Plan           *Plan
	Heads, KVHeads int
	// Out may be Q.
	Q, Out Vectors
	K, V   Cache
	// A score is Scale times a dot product. If SoftCap is set, it becomes SoftCap · tanh(score / SoftCap).
	Scale, SoftCap float32
	// Sinks, if set, has one more score for each head, whose value is zero.
	Sinks []float32
}

// Driver computes attention on a team. Once its memory has grown to the work, it allocates nothing.
type Driver struct {
	*kernels
	team *team.Team
	Problem
	tasks   []task
	workers []worker
	// partials and partialSums hold the partial result of each of the plan's parts for each head, until they are
	// joined.
	partials    []partial
	partialSums []float32
	// joins is the number of tasks that join them.
	joins   int
	rotated rotatingQueries
}

// New returns a driver for a set that this processor has.
func New(set isa.Set, threads *team.Team) *Driver {
	return &Driver{kernels: kernelsFor(set), team: threads, workers: make([]worker, threads.Size())}
}

// Run computes Out. A row that sees no cell gets zeros.
func (d *Driver) Run(p *Problem) {
	d.Problem = *p
	if d.K.Format == Q4 {
		d.rotateQueries()
	}
	d.divide()
	d.team.Run(len(d.tasks), (*attending)(d))
	d.team.Run(d.joins, (*joining)(d))
	if d.V.Format == Q4 {
		d.team.Run(len(d.Plan.Rows), (*rotatingBack)(d))
	}
}

// group is the number of query heads that share a KV head.
func (d *Driver) group() int { return d.Heads / d.KVHeads }

// resize returns n elements, in the same memory if they fit. It leaves room to grow, as contexts do.
func resize[T any](buffer []T, n int) []T {
	if cap(buffer) < n {
		return make([]T, n, n+n/4)
	}
	return buffer[:n]
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }

func roundUp(n, to int) int { return ceilDiv(n, to) * to }
