package ldlq

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/viterbi"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// worker holds one thread's buffers.
type worker struct {
	driver *matmul.Driver
	rows   []matmul.Row
	sums   matrix
	search *viterbi.Search
}

// multiply returns a·bᵀ, which is valid until the next call. a has at most 128 rows, and b exactly 128.
func (w *worker) multiply(a matrix, b *kernel.Matrix) matrix {
	w.rows = w.rows[:0]
	for i := range a.rows {
		w.rows = append(w.rows, matmul.Row{In: a.row(i), Out: w.sums.row(i)})
	}
	w.driver.Multiply(matmul.Product{Weights: b, Rows: w.rows})
	return w.sums.rowRange(0, a.rows)
}

// addProduct adds a·bᵀ·factor to dst.
func (w *worker) addProduct(dst, a matrix, b *kernel.Matrix, factor float32) {
	sums := w.multiply(a, b)
	for i := range a.rows {
		kernels.Add(dst.row(i), sums.row(i), factor)
	}
}

// workerPool has a worker for each core. No task's result depends on which worker runs it.
type workerPool []worker

func newWorkerPool() workerPool {
	c := make(workerPool, runtime.GOMAXPROCS(0))
	for i := range c {
		c[i] = worker{driver: matmul.NewDriver(team.Borrow(1)), sums: newMatrix(block, block)}
	}
	return c
}

// each runs the tasks on the workers, and returns when all are done.
func (c workerPool) each(tasks int, do func(task int, w *worker)) {
	var taken atomic.Int64
	var group sync.WaitGroup
	for i := range min(len(c), tasks) {
		group.Go(func() {
			for task := int(taken.Add(1)); task <= tasks; task = int(taken.Add(1)) {
				do(task-1, &c[i])
			}
		})
	}
	group.Wait()
}
