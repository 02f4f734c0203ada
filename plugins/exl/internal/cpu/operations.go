package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// operations spread the kernels over a team. Each job is a field, as a closure would be allocated every time.
type operations struct {
	set       *kernel.Set
	team      *team.Team
	scratches []*kernel.Scratch
	// observe, if set, sees the inputs of every product.
	observe func(matrix *kernel.Matrix, rows []float32)

	norming     norming
	gating      gating
	multiplying multiplying
}

func newOperations(set *kernel.Set, threads *team.Team, epsilon float32) operations {
	o := operations{set: set, team: threads, norming: norming{set: set, epsilon: epsilon}}
	for range threads.Size() {
		o.scratches = append(o.scratches, kernel.NewScratch(batch))
	}
	o.multiplying.scratches = o.scratches
	return o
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
	activation arch.Activation
}

func (o *operations) gate(rows, width int, x, up []float32, activation arch.Activation) {
	o.gating = gating{o.set, x, up, width, activation}
	o.team.Run(rows, &o.gating)
}

func (g *gating) Do(i, _ int) { g.set.Gate(row(g.x, i, g.width), row(g.up, i, g.width), g.activation) }

// output is a matrix, and the rows that its product goes to.
type output struct {
	matrix *kernel.Matrix
	y      []float32
}

// multiplying is the job of computing strips, and as a loading that of taking in rows.
type multiplying struct {
	scratches []*kernel.Scratch
	x         []float32
	outputs   []output
	products  [3]kernel.Product
}

type loading multiplying

// multiply takes the same rows through up to three matrices.
func (o *operations) multiply(rows int, x []float32, outputs ...output) {
	if rows == 0 {
		return
	}
	m, strips := &o.multiplying, 0
	m.x, m.outputs = x, append(m.outputs[:0], outputs...)
	for i, out := range outputs {
		m.products[i].Reset(out.matrix, rows)
		strips += out.matrix.Strips()
		if o.observe != nil {
			o.observe(out.matrix, x[:rows*out.matrix.In])
		}
	}
	o.team.Run(rows*len(outputs), (*loading)(m))
	o.team.Run(strips, m)
}

func (l *loading) Do(task, member int) {
	i, product := task/len(l.outputs), &l.products[task%len(l.outputs)]
	product.Load(i, row(l.x, i, product.In), l.scratches[member])
}

func (m *multiplying) Do(strip, member int) {
	i := 0
	for ; strip >= m.products[i].Strips(); i++ {
		strip -= m.products[i].Strips()
	}
	m.products[i].Strip(strip, m.outputs[i].y, m.scratches[member])
}
