package quantize

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/ldlq"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// part is matrices that are quantized and saved together: a layer's, or the head.
type part struct {
	name string
	// sharing lists them by the input that they share.
	sharing [][]model.Linear
}

func (j *job) parts() []part {
	var parts []part
	for i := range j.Model.Layers {
		p := part{name: fmt.Sprint("layer-", i)}
		all := groups(j.Model, i)
		for _, g := range all[:3] {
			p.sharing = append(p.sharing, g.linears)
		}
		// Each expert's last matrix has an input of its own.
		p.sharing = slices.AppendSeq(p.sharing, slices.Chunk(all[3].linears, 1))
		parts = append(parts, p)
	}
	if j.HeadBits != plainBits {
		parts = append(parts, part{"head", [][]model.Linear{{j.Model.Head}}})
	}
	return parts
}

// quantizeAll calibrates each layer on what the quantized layers before it give.
func (j *job) quantizeAll(ctx context.Context) error {
	parts := j.parts()
	var total, saved int64
	for _, p := range parts {
		weights := paddedWeights(slices.Concat(p.sharing...)...)
		if total += weights; j.work.has(p.name) {
			saved += weights
		}
	}
	j.meter = newMeter(j.Log, j.Terminal, saved, total)
	defer j.meter.stop()
	if saved == total {
		return nil
	}
	for i, p := range parts {
		if j.work.has(p.name) {
			j.meter.log.Info("already quantized", "part", p.name)
		} else if err := j.quantizePart(ctx, i, p); err != nil {
			return err
		}
		if i < len(parts)-1 {
			if err := j.advance(ctx, i, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) quantizePart(ctx context.Context, index int, p part) error {
	hessians := map[string]*ldlq.Hessian{}
	for _, linears := range p.sharing {
		hessians[linears[0].Name] = ldlq.NewHessian(linears[0].In)
	}
	err := j.observe(ctx, index, func(name string, rows []float32) {
		if h := hessians[name]; h != nil {
			h.Add(rows)
		}
	})
	if err != nil {
		return err
	}
	return j.work.save(p.name, func(out *checkpoint.Writer) error {
		for _, linears := range p.sharing {
			first := linears[0].Name
			if hessians[first].Rows() == 0 {
				return fmt.Errorf("%s: no input of %s is finite, so the model is broken before it", j.Dir, first)
			}
			factor := hessians[first].Factor(seed(first + ".inputs"))
			delete(hessians, first)
			for _, l := range linears {
				if err := j.quantizeMatrix(ctx, out, l, factor); err != nil {
					return err
				}
			}
		}
		return j.source.Verify(ctx)
	})
}

// seed depends on a name alone, so that a resumed run gives the same bytes.
func seed(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

// sourceMatrix takes a tied head from the embedding.
func (j *job) sourceMatrix(l model.Linear) (weights, bias []float32, err error) {
	if l == j.Model.Head && !j.weights.HasHead() {
		l = j.Model.Embedding
	}
	m, err := j.weights.Matrix(l)
	if err != nil {
		return nil, nil, err
	}
	weights, err = m.Floats()
	return weights, m.Bias, err
}

func (j *job) quantizeMatrix(ctx context.Context, out *checkpoint.Writer, l model.Linear, factor *ldlq.Factor) error {
	weights, bias, err := j.sourceMatrix(l)
	if err != nil {
		return err
	}
	result, err := ldlq.Quantize(ctx, weights, l.In, l.Out, factor, j.bits[l.Name], seed(l.Name), j.meter.add)
	if err != nil {
		return err
	}
	j.meter.quantized(l.Name, j.bits[l.Name], result.Error)
	return out.AddQuantized(l.Name, result.Layer, result.Trellis, bias)
}

// observe shows the inputs of a layer's matrices or, past the last layer, of the head.
func (j *job) observe(ctx context.Context, index int, see func(name string, rows []float32)) error {
	if index == len(j.Model.Layers) {
		return j.observeHead(ctx, see)
	}
	return j.eachRow(ctx, index, j.weights, func(layer *cpu.Layer, hidden []float32) error { return layer.Observe(hidden, see) })
}

func (j *job) observeHead(ctx context.Context, see func(name string, rows []float32)) error {
	norm, err := j.weights.Vector(j.Model.FinalNorm)
	if err != nil {
		return err
	}
	for _, hidden := range j.hidden {
		for row := range slices.Chunk(hidden, j.Model.Hidden) {
			j.config.Kernels.Norm(row, row, norm, j.Model.NormEpsilon)
		}
		see(j.Model.Head.Name, hidden)
	}
	return ctx.Err()
}

// advance takes the calibration rows through a layer as it was saved.
func (j *job) advance(ctx context.Context, index int, p part) error {
	saved, err := j.work.open(p.name)
	if err != nil {
		return err
	}
	defer saved.Close()
	return j.eachRow(ctx, index, overlay{j.weights, saved, j.bits}, (*cpu.Layer).Advance)
}

func (j *job) eachRow(ctx context.Context, index int, weights cpu.Source, run func(*cpu.Layer, []float32) error) error {
	layer, err := cpu.LoadLayer(ctx, j.Model, index, weights, j.config)
	if err != nil {
		return err
	}
	defer layer.Close()
	for _, hidden := range j.hidden {
		if err := cmp.Or(run(layer, hidden), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// overlay is the source, with the matrices that have bits taken from a saved part.
type overlay struct {
	cpu.Source
	saved *hf.Weights
	bits  map[string]int
}

func (o overlay) Matrix(l model.Linear) (checkpoint.Matrix, error) {
	if o.bits[l.Name] == 0 {
		return o.Source.Matrix(l)
	}
	return checkpoint.ReadMatrix(o.saved, l)
}
