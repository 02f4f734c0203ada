package cpu

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/hf"
)

// weights holds a model's tensors under the names that its description gives them.
type weights struct {
	matrices map[string]*kernel.Matrix
	norms    map[string][]float32
	memory   arena
}

// Source has a model's tensors, as [checkpoint.Weights] has.
type Source interface {
	Norm(name string) ([]float32, error)
	Matrix(arch.Linear) (checkpoint.Matrix, error)
}

// load reads the model's norms, and those matrices on several threads.
func (w *weights) load(ctx context.Context, model *arch.Model, linears []arch.Linear, stored Source, set *kernel.Set) error {
	w.matrices, w.norms = map[string]*kernel.Matrix{}, map[string][]float32{}
	for _, n := range model.Norms() {
		norm, err := stored.Norm(n.Name)
		if err != nil {
			return err
		}
		w.norms[n.Name] = norm
	}
	packed := make([]*kernel.Matrix, len(linears))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, linear := range linears {
		group.Go(func() error {
			matrix, err := stored.Matrix(linear)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
			if packed[i], err = set.Pack(matrix, w.memory.allocate); err != nil {
				return hf.FileError(matrix.Path, err)
			}
			return nil
		})
	}
	err := group.Wait()
	for i, linear := range linears {
		w.matrices[linear.Name] = packed[i]
	}
	return err
}
