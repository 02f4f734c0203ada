package cpu

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// weights holds a model's tensors under the names that its description gives them.
type weights struct {
	matrices map[string]*kernel.Matrix
	vectors  map[string][]float32
	// experts saves a step three lookups by name for each expert, each of which would miss the processor's cache.
	experts map[*model.MoE][]expert
	memory  arena
}

type expert struct{ gate, up, down *kernel.Matrix }

// Source supplies a model's tensors. [checkpoint.Weights] implements it.
type Source interface {
	Vector(model.Vector) ([]float32, error)
	Matrix(model.Linear) (checkpoint.Matrix, error)
}

// load reads the model's vectors, and then packs the listed matrices on several threads.
func (w *weights) load(ctx context.Context, m *model.Model, linears []model.Linear, stored Source, set *kernel.Set) error {
	w.matrices, w.vectors = map[string]*kernel.Matrix{}, map[string][]float32{}
	for _, v := range append(m.Vectors(), m.MTP.Vectors()...) {
		values, err := stored.Vector(v)
		if err != nil {
			return err
		}
		w.vectors[v.Name] = values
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
	w.experts = map[*model.MoE][]expert{}
	for i := range m.LayersWithMTP() {
		if moe := m.Layer(i).MoE; moe != nil {
			for _, e := range moe.Experts {
				w.experts[moe] = append(w.experts[moe], expert{w.matrices[e.Gate.Name], w.matrices[e.Up.Name], w.matrices[e.Down.Name]})
			}
		}
	}
	return err
}
