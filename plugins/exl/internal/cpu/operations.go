package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
)

// operations spread the kernels over a team. Each job is a field, as a closure would be allocated every time.
type operations struct {
	set        *kernel.Set
	team       *team.Team
	multiplier *matmul.Driver
	// observe, if set, sees the inputs of every product.
	observe func(matrix *kernel.Matrix, rows []float32)

	norming norming
	gating  gating
	// products are those of the next job, and rows is the memory of theirs.
	products []matmul.Product
	rows     []matmul.Row
}

func newOperations(set *kernel.Set, threads *team.Team, epsilon float32) operations {
	return operations{set: set, team: threads, multiplier: matmul.NewDriver(threads), norming: norming{set: set, epsilon: epsilon}}
}

type norming struct {
	set             *kernel.Set
	epsilon         float32
	dst, x, weights []float32
}

func (o *operations) norm(rows int, dst, x, weights []float32) {
	o.norming.dst, o.norming.x, o.norming.weights = dst, x, weights
	o.team.Run(rows, &o.norming)
}

func (n *norming) Do(i, _ int) {
	n.set.Norm(row(n.dst, i, len(n.weights)), row(n.x, i, len(n.weights)), n.weights, n.epsilon)
}

type gating struct {
	set        *kernel.Set
	x, up      []float32
	width      int
	activation model.Activation
}

func (o *operations) gate(rows, width int, x, up []float32, activation model.Activation) {
	o.gating = gating{o.set, x, up, width, activation}
	o.team.Run(rows, &o.gating)
}

func (g *gating) Do(i, _ int) { g.set.Gate(row(g.x, i, g.width), row(g.up, i, g.width), g.activation) }

// output is a matrix, and the rows that its product goes to.
type output struct {
	matrix *kernel.Matrix
	y      []float32
}

// multiply takes the same rows through several matrices.
func (o *operations) multiply(rows int, x []float32, outputs ...output) {
	for _, out := range outputs {
		if out.matrix == nil { // one that the layer lacks
			continue
		}
		if o.observe != nil && rows > 0 {
			o.observe(out.matrix, x[:rows*out.matrix.In])
		}
		o.queue(out.matrix, rows, func(i int) matmul.Row {
			return matmul.Row{In: row(x, i, out.matrix.In), Out: row(out.y, i, out.matrix.Out)}
		})
	}
	o.multiplyQueued()
}

// queue adds a product to the next job.
func (o *operations) queue(matrix *kernel.Matrix, rows int, at func(i int) matmul.Row) {
	first := len(o.rows)
	for i := range rows {
		o.rows = append(o.rows, at(i))
	}
	o.products = append(o.products, matmul.Product{Weights: matrix, Rows: o.rows[first:]})
}

func (o *operations) multiplyQueued() {
	o.multiplier.Multiply(o.products...)
	o.products, o.rows = o.products[:0], o.rows[:0]
}
