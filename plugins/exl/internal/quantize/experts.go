package quantize

import (
	"math/rand/v2"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/ldlq"
	"github.com/tacho/tacho/plugins/internal/model"
)

// routing is what a layer's experts got. It is kept in place of their Hessians, of which hundreds would not fit in
// memory, and which are made from it one expert at a time.
type routing struct {
	kernels *kernel.Set
	// rows has one for each token, and all is their Hessian.
	rows [][]float32
	all  *ldlq.Hessian
	// visits is by expert.
	visits [][]visit
	width  int
}

// visit is a token at an expert, whose output is multiplied by share.
type visit struct {
	token int
	share float32
}

func newRouting(moe *model.MoE, kernels *kernel.Set) *routing {
	width := moe.Experts[0].Gate.In
	return &routing{kernels: kernels, all: ldlq.NewHessian(width), visits: make([][]visit, len(moe.Experts)), width: width}
}

// Routed implements [cpu.Observer].
func (r *routing) Routed(rows, shares []float32) {
	for at, share := range shares {
		if expert := at % len(r.visits); share != 0 {
			r.visits[expert] = append(r.visits[expert], visit{len(r.rows) + at/len(r.visits), share})
		}
	}
	r.rows = slices.AppendSeq(r.rows, slices.Chunk(slices.Clone(rows), r.width))
	r.all.Add(rows)
}

// hessians returns those of an expert's first two matrices and of its last. Each is of the tokens that were routed to
// it, by their shares, and leans towards that of all tokens: the further, the fewer the expert got.
func (r *routing) hessians(layer *cpu.Layer, index int, expert model.MLP) (up, down *ldlq.Hessian) {
	up, down = ldlq.NewHessian(r.width), ldlq.NewHessian(expert.Down.In)
	for visits := range slices.Chunk(r.visits[index], longestRow) {
		rows := r.gather(visits)
		activations := layer.Activate(expert, rows)
		up.Add(r.weigh(rows, visits))
		down.Add(r.weigh(activations, visits))
	}
	up.Lean(r.all)

	random, sample := rand.New(rand.NewPCG(seed(expert.Down.Name), 2)), make([]visit, 2*expert.Down.In)
	for i := range sample {
		sample[i].token = random.IntN(len(r.rows))
	}
	prior := ldlq.NewHessian(expert.Down.In)
	for visits := range slices.Chunk(sample, longestRow) {
		prior.Add(layer.Activate(expert, r.gather(visits)))
	}
	down.Lean(prior)
	return up, down
}

func (r *routing) gather(visits []visit) []float32 {
	rows := make([]float32, 0, len(visits)*r.width)
	for _, v := range visits {
		rows = append(rows, r.rows[v.token]...)
	}
	return rows
}

// weigh multiplies each visit's row by its share.
func (r *routing) weigh(rows []float32, visits []visit) []float32 {
	width := len(rows) / len(visits)
	for i, v := range visits {
		r.kernels.Scale(rows[i*width:][:width], v.share)
	}
	return rows
}
