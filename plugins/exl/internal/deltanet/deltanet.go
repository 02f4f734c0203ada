// Package deltanet computes a [model.DeltaNet] on the processor, from its projections to its gated norm.
//
// Positions are cut into chunks, counted from the start of the sequence. With S as it was before a chunk, and γ(j,t) the
// product of the decays after token j up to token t, the delta rule becomes
//
//	u(t) = β · (v(t) − γ(−1,t) · Sᵀk(t) − Σ γ(j,t) · (k(j)·k(t)) · u(j))    over the chunk's j < t
//	y(t) = γ(−1,t) · Sᵀq(t) + Σ γ(j,t) · (k(j)·q(t)) · u(j)                 over its j ≤ t
//
// and after the chunk's last token T, S becomes γ(−1,T) · S + Σ γ(j,T) · k(j) ⊗ u(j). So a prompt's work is products of
// matrices, and a decoded token only reads S. Both do the same sums in the same order, and so give the same bits.
// A chunk enters the sequence's S only when its tokens are settled, so taking a guess back costs nothing.
package deltanet

//go:generate go run ./generate

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Layer is a layer's vectors, as the kernels take them.
type Layer struct {
	Shape
	// taps is by key head, by tap and then by channel.
	taps                []float32
	rates, dtBias, norm []float32
	epsilon             float32
	// These are the weights with which an RMS norm gives a key unit length, and a query that over √KeySize.
	keyScale, queryScale []float32
	ones                 []float32
}

// NewLayer takes the model's vectors, and the epsilon of its norms.
func NewLayer(d *model.DeltaNet, vector func(model.Vector) []float32, epsilon float32) *Layer {
	l := &Layer{Shape: ShapeOf(d), dtBias: vector(d.DtBias), norm: vector(d.Norm), epsilon: epsilon}
	repeat := func(value float64, n int) []float32 { return slices.Repeat([]float32{float32(value)}, n) }
	size := float64(d.KeySize)
	l.keyScale, l.queryScale, l.ones = repeat(1/math.Sqrt(size), d.KeySize), repeat(1/size, d.KeySize), repeat(1, l.channels)
	for _, log := range vector(d.ALog) {
		l.rates = append(l.rates, float32(math.Exp(float64(log))))
	}
	taps, weights, oneTap := d.Convolution.Taps, vector(d.Convolution), make([]float32, d.QKV.Out)
	l.taps = make([]float32, d.KeyHeads*taps*l.channels)
	for tap := range taps {
		for i := range oneTap {
			oneTap[i] = weights[i*taps+tap]
		}
		for head := range d.KeyHeads {
			l.gather(part(l.taps, head*taps+tap, l.channels), oneTap, head)
		}
	}
	return l
}

// split finds a key head's query, key and values among all of QKV's outputs.
func (l *Layer) split(qkv []float32, head int) [3][]float32 {
	values := qkv[2*l.KeyHeads*l.KeySize:]
	return [...][]float32{part(qkv, head, l.KeySize), part(qkv, l.KeyHeads+head, l.KeySize), part(values, head, l.group*l.ValueSize)}
}

// gather puts them side by side.
func (l *Layer) gather(channels, qkv []float32, head int) {
	for _, vector := range l.split(qkv, head) {
		channels = channels[copy(channels, vector):]
	}
}

// Span is the rows of one sequence in a step.
type Span struct {
	State         []float32
	Before, After kv.Extent
	// Row is the first of them.
	Row int
}

// Problem is one layer's work in a step.
type Problem struct {
	Layer *Layer
	Spans []Span
	// These have a row for each token: the outputs of the layer's matrices. Z is replaced by the input of its last one.
	QKV, Z, A, B []float32
}

// Driver computes on a team. Once its memory has grown to a layer, it allocates nothing.
type Driver struct {
	kernels
	set  *kernel.Set
	team *team.Team
	Problem
	workers []worker
}

// New returns a driver that uses a set's instructions.
func New(set *kernel.Set, threads *team.Team) *Driver {
	return &Driver{kernels: kernelsFor(set.ISA), set: set, team: threads, workers: make([]worker, threads.Size())}
}

// Run takes each span's state from Before to After.
func (d *Driver) Run(p Problem) {
	d.Problem = p
	for i := range d.workers {
		d.workers[i].reserve(d, d.team.Scratch(i))
	}
	d.team.Run(p.Layer.KeyHeads*len(p.Spans), (*mixing)(d))
}

type mixing Driver

// Do takes a key head of a span. Heads are outermost, so that each thread begins with a share of every prompt.
func (m *mixing) Do(task, member int) {
	m.workers[member].advance(&m.Spans[task%len(m.Spans)], task/len(m.Spans))
}
