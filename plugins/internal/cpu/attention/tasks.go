package attention

const (
	// tasksPerThread evens out tasks of unequal length.
	tasksPerThread = 4
	// mostQueries is the most queries in a task. That many fit the L2 cache.
	mostQueries = 288
	// leastQueries is the fewest queries in a prompt's task. That many repay the packing of keys and values.
	leastQueries = 48
	// joinsPerTask partial results take a few microseconds.
	joinsPerTask = 128
)

// task is the queries of some KV heads, for a prompt's rows or for a piece's parts.
type task struct {
	// piece is nil for a prompt.
	piece *piece
	// first and end count the plan's rows, or its parts.
	first, end  int
	head, heads int
}

// divide makes the tasks, and the memory that they need.
func (d *Driver) divide() {
	d.tasks = d.tasks[:0]
	d.dividePrompts()
	d.dividePieces()
	floats, queries := d.V.Width, 0
	for i := range d.tasks {
		shape := d.shape(&d.tasks[i])
		floats, queries = max(floats, shape.floats), max(queries, shape.padded)
	}
	// An inactive worker may still take a task, if the OS descheduled it before the team shrank.
	for i := range d.workers {
		d.workers[i].reserve(d.team.Scratch(i), floats, queries)
	}
	results := len(d.Plan.parts) * d.Heads
	d.partials, d.partialSums = resize(d.partials, results), resize(d.partialSums, results*d.V.Width)
	d.joins = min(len(d.Plan.split)*d.Heads, tasksPerThread*d.team.Active(), 1+results/joinsPerTask)
}

// dividePrompts puts heads outermost, so that each thread begins with early and late rows alike.
func (d *Driver) dividePrompts() {
	rows := 0
	for _, prompt := range d.Plan.prompts {
		rows += prompt.end - prompt.first
	}
	queries := min(max(rows*d.Heads/(tasksPerThread*d.team.Active()), leastQueries), mostQueries)
	for head := range d.KVHeads {
		for _, prompt := range d.Plan.prompts {
			d.addTasks(task{first: prompt.first, end: prompt.end, head: head, heads: 1}, queries)
		}
	}
}

// dividePieces splits the heads among tasks only if threads would otherwise be idle. A cell's heads are contiguous, and
// reading only some of them is a third slower.
func (d *Driver) dividePieces() {
	pieces, threads := d.Plan.pieces, d.team.Active()
	if len(pieces) == 0 {
		return
	}
	cuts := 1
	if len(pieces) < threads {
		cuts = min(d.KVHeads, threads, ceilDiv(tasksPerThread*threads, len(pieces)))
	}
	for cut := range cuts {
		from, to := cut*d.KVHeads/cuts, (cut+1)*d.KVHeads/cuts
		for i := range pieces {
			piece := &pieces[i]
			queries, heads := (piece.end-piece.first)*d.group(), 1
			if !d.packs(queries) {
				heads = max(mostQueries/2/queries, 1)
			}
			for head := from; head < to; head += heads {
				d.addTasks(task{piece, piece.first, piece.end, head, min(heads, to-head)}, mostQueries)
			}
		}
	}
}

// addTasks cuts a task into even ones of about that many queries for each KV head.
func (d *Driver) addTasks(whole task, queries int) {
	rows := whole.end - whole.first
	step := ceilDiv(rows, ceilDiv(rows*d.group(), queries))
	for step*d.group()%d.packedTile != 0 {
		step++
	}
	for t := whole; t.first < whole.end; t.first += step {
		t.end = min(t.first+step, whole.end)
		d.tasks = append(d.tasks, t)
	}
}

// shape is how a task's queries lie in a worker's memory.
type shape struct {
	packed bool
	// Each KV head has that many queries, in whole tiles. padded counts the queries, with padding, in all the heads' tiles.
	queries, tile, tiles, padded int
	// sumStride is the distance between the sums of two queries.
	sumStride int
	floats    int
}

func (d *Driver) shape(t *task) shape {
	s := shape{queries: (t.end - t.first) * d.group(), sumStride: d.V.Width}
	scored := 0
	if s.packed = d.packs(s.queries) || t.piece == nil && d.packFrom > 0; s.packed {
		s.tile, s.sumStride = d.packedTile, roundUp(d.V.Width, d.panel)
		s.floats, scored = Span*d.K.Width+scoreStride*s.sumStride, s.tile
	} else {
		s.tile = ceilDiv(s.queries, ceilDiv(s.queries, directTile))
	}
	s.tiles = ceilDiv(s.queries, s.tile)
	if s.padded = t.heads * s.tiles * s.tile; !s.packed {
		scored = s.padded
	}
	s.floats += scored*(scoreStride+s.sumStride) + s.padded*(d.K.Width+d.V.Width) + max(d.K.Width, d.V.Width)
	return s
}
