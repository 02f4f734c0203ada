package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
)

// operations runs the kernels on a team of threads. Each job is a field, since a closure would be allocated on every call.
type operations struct {
	set        *kernel.Set
	team       *team.Team
	multiplier *matmul.Driver
	// observe, if set, sees the inputs of every product.
	observe func(matrix *kernel.Matrix, rows []float32)

	normJob    normJob
	gateJob    gateJob
	addJob     addJob
	softcapJob softcapJob
	// products lists the matrix products queued for the next job, and rows is the storage for their rows.
	products []matmul.Product
	rows     []matmul.Row
}

func newOperations(set *kernel.Set, threads *team.Team, epsilon float32) operations {
	return operations{set: set, team: threads, multiplier: matmul.NewDriver(threads), normJob: normJob{set: set, epsilon: epsilon}}
}

type normJob struct {
	set             *kernel.Set
	epsilon         float32
	dst, x, weights []float32
}

func (o *operations) norm(rows int, dst, x, weights []float32) {
	o.normJob.dst, o.normJob.x, o.normJob.weights = dst, x, weights
	o.team.Run(rows, &o.normJob)
}

func (n *normJob) Do(i, _ int) {
	n.set.Norm(row(n.dst, i, len(n.weights)), row(n.x, i, len(n.weights)), n.weights, n.epsilon)
}

// pieces splits rows into tasks. The boundaries do not depend on the number of rows, so neither do the results.
type pieces struct {
	set   *kernel.Set
	width int
}

// pieceWidth is a microsecond's work or so.
const pieceWidth = 2048

func (p pieces) count(rows int) int { return rows * ((p.width + pieceWidth - 1) / pieceWidth) }

func (p pieces) at(rows []float32, task int) []float32 {
	from := task % p.count(1) * pieceWidth
	return row(rows, task/p.count(1), p.width)[from:min(from+pieceWidth, p.width)]
}

type gateJob struct {
	pieces
	x, up      []float32
	activation model.Activation
}

func (o *operations) gate(rows, width int, x, up []float32, activation model.Activation) {
	o.gateJob = gateJob{pieces{o.set, width}, x, up, activation}
	o.team.Run(o.gateJob.count(rows), &o.gateJob)
}

func (g *gateJob) Do(i, _ int) { g.set.Gate(g.at(g.x, i), g.at(g.up, i), g.activation) }

type addJob struct {
	pieces
	dst, src []float32
	factor   float32
}

func (o *operations) add(rows, width int, dst, src []float32, factor float32) {
	o.addJob = addJob{pieces{o.set, width}, dst, src, factor}
	o.team.Run(o.addJob.count(rows), &o.addJob)
}

func (a *addJob) Do(i, _ int) { a.set.Add(a.at(a.dst, i), a.at(a.src, i), a.factor) }

type softcapJob struct {
	pieces
	x     []float32
	limit float32
}

func (o *operations) cap(rows, width int, x []float32, limit float32) {
	o.softcapJob = softcapJob{pieces{o.set, width}, x, limit}
	o.team.Run(o.softcapJob.count(rows), &o.softcapJob)
}

func (c *softcapJob) Do(i, _ int) { c.set.Cap(c.at(c.x, i), c.limit) }

// output is a matrix, and the rows that its product goes to.
type output struct {
	matrix *kernel.Matrix
	y      []float32
}

// multiply multiplies the same input rows by several matrices.
func (o *operations) multiply(rows int, x []float32, outputs ...output) {
	for _, out := range outputs {
		if out.matrix == nil { // The layer has no such matrix.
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
