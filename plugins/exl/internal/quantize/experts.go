package quantize

import (
	"math/rand/v2"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/ldlq"
	"github.com/tacho/tacho/plugins/internal/model"
)

// routing records the inputs that a layer's experts received. Hundreds of Hessians would not fit in memory, so each
// expert's is computed from this record when it is needed.
type routing struct {
	kernels *kernel.Set
	// rows has each token's input, and all is the Hessian of all of them.
	rows [][]float32
	all  *ldlq.Hessian
	// assignments lists, for each expert, the tokens that were routed to it.
	assignments [][]assignment
	width       int
}

// assignment is a token that was routed to an expert, and its routing weight.
type assignment struct {
	token  int
	weight float32
}

func newRouting(moe *model.MoE, kernels *kernel.Set) *routing {
	width := moe.Experts[0].Gate.In
	return &routing{kernels: kernels, all: ldlq.NewHessian(width), assignments: make([][]assignment, len(moe.Experts)), width: width}
}

// Routed implements [cpu.Observer].
func (r *routing) Routed(rows, weights []float32) {
	for at, weight := range weights {
		if expert := at % len(r.assignments); weight != 0 {
			r.assignments[expert] = append(r.assignments[expert], assignment{len(r.rows) + at/len(r.assignments), weight})
		}
	}
	r.rows = slices.AppendSeq(r.rows, slices.Chunk(slices.Clone(rows), r.width))
	r.all.Add(rows)
}

// hessians returns the Hessians for an expert's gate and up projections, and for its down projection. Each comes from
// the tokens routed to the expert, scaled by their routing weights. It is then shrunk towards the Hessian of all
// tokens, more strongly the fewer tokens the expert got.
func (r *routing) hessians(layer *cpu.Layer, index int, expert model.MLP) (up, down *ldlq.Hessian) {
	up, down = ldlq.NewHessian(r.width), ldlq.NewHessian(expert.Down.In)
	for assignments := range slices.Chunk(r.assignments[index], maxRowTokens) {
		rows := r.gather(assignments)
		activations := layer.Activate(expert, rows)
		up.Add(r.weigh(rows, assignments))
		down.Add(r.weigh(activations, assignments))
	}
	up.ShrinkTowards(r.all)

	random, sample := rand.New(rand.NewPCG(seed(expert.Down.Name), 2)), make([]assignment, 2*expert.Down.In)
	for i := range sample {
		sample[i].token = random.IntN(len(r.rows))
	}
	prior := ldlq.NewHessian(expert.Down.In)
	for assignments := range slices.Chunk(sample, maxRowTokens) {
		prior.Add(layer.Activate(expert, r.gather(assignments)))
	}
	down.ShrinkTowards(prior)
	return up, down
}

func (r *routing) gather(assignments []assignment) []float32 {
	rows := make([]float32, 0, len(assignments)*r.width)
	for _, v := range assignments {
		rows = append(rows, r.rows[v.token]...)
	}
	return rows
}

// weigh multiplies each assignment's row by its routing weight.
func (r *routing) weigh(rows []float32, assignments []assignment) []float32 {
	width := len(rows) / len(assignments)
	for i, v := range assignments {
		r.kernels.Scale(rows[i*width:][:width], v.weight)
	}
	return rows
}
