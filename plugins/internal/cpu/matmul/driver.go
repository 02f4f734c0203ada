package matmul

//go:generate go run ./generate

import (
	"sort"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// Weights is a matrix in some format. Its methods may run on several threads at once.
type Weights interface {
	Shape() Shape
	// InputBytes is the size of a tile of that many rows, in the form that the kernels read.
	InputBytes(rows int) int
	// Load puts one of a tile's rows into that form.
	Load(input []byte, rows []Row, row int, s *team.Scratch)
	// Multiply computes a tile's outputs in one of the ranges into which its columns are cut.
	Multiply(input []byte, rows []Row, from, to int, s *team.Scratch)
}

// Shape is what the driver needs to cut a product into tasks.
type Shape struct {
	Columns, Depth int
	// Panel divides the first column of every task, and no task has fewer columns unless the matrix does.
	Panel int
	// PairedRows, if set, is the least number of rows for which two panels together are quicker.
	PairedRows int
	// TileRows is the most rows that are multiplied together.
	TileRows int
}

// Row is one vector of activations, and the place for its product. The kernels know its layout.
type Row struct{ In, Out []float32 }

// Product takes some rows through one matrix.
type Product struct {
	Weights Weights
	Rows    []Row
}

// Driver computes products. It keeps its memory for the next use, and serves one goroutine.
type Driver struct {
	team  *team.Team
	tiles []tile
}

// NewDriver returns a driver that runs on the team.
func NewDriver(t *team.Team) *Driver { return &Driver{team: t} }

// tile is a product whose rows stay in a core's cache while the weights pass by.
type tile struct {
	Product
	Shape
	input []byte
	// rowsEnd and tasksEnd count those of this tile and the ones before it.
	rowsEnd, tasksEnd int
	tasks             int
}

// Multiply computes the products as one job: first every row is loaded, once, and then the columns are shared out.
func (d *Driver) Multiply(products ...Product) {
	rows, elements := d.cutRows(products)
	if rows == 0 {
		return
	}
	// Below this many elements, waking the team costs more than it saves.
	const loadAlone = 16 << 10
	if elements <= loadAlone {
		for row := range rows {
			(*loading)(d).Do(row, 0)
		}
	} else {
		d.team.Run(rows, (*loading)(d))
	}
	d.team.Run(d.cutColumns(d.team.Active()), (*multiplying)(d))
}

func (d *Driver) cutRows(products []Product) (rows, elements int) {
	d.tiles = d.tiles[:0]
	bytes := 0
	for _, p := range products {
		shape := p.Weights.Shape()
		tiles := divideUp(len(p.Rows), shape.TileRows)
		for i := range tiles {
			from, to := team.Share(len(p.Rows), tiles, i)
			rows, elements, bytes = rows+to-from, elements+(to-from)*shape.Depth, bytes+wholeLines(p.Weights.InputBytes(to-from))
			d.tiles = append(d.tiles, tile{Product: Product{p.Weights, p.Rows[from:to]}, Shape: shape, rowsEnd: rows})
		}
	}
	inputs := team.Take[byte](d.team.Shared(), bytes)
	for i := range d.tiles {
		t := &d.tiles[i]
		size := t.Weights.InputBytes(len(t.Rows))
		t.input, inputs = inputs[:size], inputs[wholeLines(size):]
	}
	return rows, elements
}

// work estimates the time of that many columns. Reading and unpacking a weight costs as much as multiplying it by several rows.
func (t *tile) work(columns int) int { return columns * t.Depth * (len(t.Rows) + 4) }

// cutColumns makes tasks of about equal work, and returns their number.
func (d *Driver) cutColumns(threads int) (tasks int) {
	// The threads finish within a task of each other. The bounds are roughly 1 and 30 microseconds.
	const tasksPerThread, leastWork, mostWork = 32, 1 << 17, 1 << 22
	total := 0
	for i := range d.tiles {
		total += d.tiles[i].work(d.tiles[i].Columns)
	}
	each := min(max(total/(threads*tasksPerThread), leastWork), mostWork)
	for i := range d.tiles {
		t := &d.tiles[i]
		// Pairs may make the tasks a few times as long as they would be.
		if t.PairedRows > 0 && len(t.Rows) >= t.PairedRows && t.work(2*t.Panel) <= 4*total/(threads*tasksPerThread) {
			t.Panel *= 2
		}
		t.tasks = max(min(t.work(t.Columns)/each, t.Columns/t.Panel), 1)
		tasks += t.tasks
		t.tasksEnd = tasks
	}
	return tasks
}

// task returns the tile and the columns of one task.
func (d *Driver) task(task int) (t *tile, from, to int) {
	t = &d.tiles[sort.Search(len(d.tiles), func(i int) bool { return d.tiles[i].tasksEnd > task })]
	from, to = team.Share(t.Columns/t.Panel, t.tasks, task-(t.tasksEnd-t.tasks))
	if task == t.tasksEnd-1 {
		return t, from * t.Panel, t.Columns
	}
	return t, from * t.Panel, to * t.Panel
}

type (
	loading     Driver
	multiplying Driver
)

func (l *loading) Do(row, member int) {
	t := &l.tiles[sort.Search(len(l.tiles), func(i int) bool { return l.tiles[i].rowsEnd > row })]
	t.Weights.Load(t.input, t.Rows, row-(t.rowsEnd-len(t.Rows)), l.team.Scratch(member))
}

func (m *multiplying) Do(task, member int) {
	t, from, to := (*Driver)(m).task(task)
	t.Weights.Multiply(t.input, t.Rows, from, to, m.team.Scratch(member))
}

// wholeLines keeps each tile's input to cache lines of its own.
func wholeLines(bytes int) int { return divideUp(bytes, 64) * 64 }

func divideUp(n, by int) int { return (n + by - 1) / by }
