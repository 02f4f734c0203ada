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
// A chunk enters the sequence's S only when its tokens are committed, so rejecting a draft token costs nothing.
// Start at [Driver.Run]. The assembly is written by ./generate.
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

// Layer holds a layer's small weights, rearranged for the kernels.
type Layer struct {
	Shape
	// taps has the convolution's weights, ordered by key head, tap and channel.
	taps                []float32
	rates, dtBias, norm []float32
	epsilon             float32
	// These are RMS norm weights that give a key unit length, and a query the length 1/√KeySize.
	keyScale, queryScale []float32
	ones                 []float32
}

// NewLayer prepares a layer. vector returns a loaded vector of the model, and epsilon is that of its RMS norms.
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

// gather copies a key head's query, key and values next to each other.
func (l *Layer) gather(channels, qkv []float32, head int) {
	for _, vector := range l.split(qkv, head) {
		channels = channels[copy(channels, vector):]
	}
}

// Span is the rows of one sequence in a step.
type Span struct {
	State         []float32
	Before, After kv.Extent
	// Row is the span's first row in the step.
	Row int
}

// Problem is one layer's work in a step.
type Problem struct {
	Layer *Layer
	Spans []Span
	// These hold the outputs of the layer's projections, with a row for each token. Run overwrites Z with the input of
	// the output projection.
	QKV, Z, A, B []float32
}

// Driver runs layers on a team of threads. Once its buffers have grown to fit a layer, it allocates nothing.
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
	d.team.Run(p.Layer.KeyHeads*len(p.Spans), (*mixJob)(d))
}

type mixJob Driver

// Do handles one key head of one span. Tasks are ordered by head first, so that each thread starts with a part of every prompt.
func (m *mixJob) Do(task, member int) {
	m.workers[member].advance(&m.Spans[task%len(m.Spans)], task/len(m.Spans))
}
