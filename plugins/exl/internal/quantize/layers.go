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

// part is a set of matrices that are quantized and saved together: a layer, the output head or an MTP head.
type part struct {
	name string
	// sharing groups the matrices outside moe by the input that they share.
	sharing [][]model.Linear
	moe     *model.MoE
	mtp     bool
}

func partOf(name string, l model.Layer) part {
	inputs, output := mixer(l)
	p := part{name: name, sharing: [][]model.Linear{inputs, {output}}, moe: l.MoE}
	if l.MLP != nil {
		p.sharing = append(p.sharing, []model.Linear{l.MLP.Gate, l.MLP.Up}, []model.Linear{l.MLP.Down})
	}
	return p
}

func (p part) linears() []model.Linear {
	all := slices.Concat(p.sharing...)
	for i := 0; p.moe != nil && i < len(p.moe.Experts); i++ {
		all = append(all, p.moe.Experts[i].Gate, p.moe.Experts[i].Up, p.moe.Experts[i].Down)
	}
	return all
}

func layerPart(index int) string { return fmt.Sprint("layer-", index) }

func (j *job) parts() []part {
	var parts []part
	for i, l := range j.Model.Layers {
		parts = append(parts, partOf(layerPart(i), l))
	}
	if j.Model.MTP != nil {
		parts = append(parts, mtpPart(j.Model.MTP))
	}
	if j.HeadBits != plainBits {
		parts = append(parts, part{name: "head", sharing: [][]model.Linear{{j.Model.Head}}})
	}
	return parts
}

// quantizeAll quantizes the parts in order. Each layer is calibrated on the outputs of the quantized layers before it.
func (j *job) quantizeAll(ctx context.Context) error {
	parts := j.parts()
	var total, saved int64
	for _, p := range parts {
		weights := paddedWeights(p.linears()...)
		if total += weights; j.work.has(p.name) {
			saved += weights
		}
	}
	j.progress = newProgress(j.Log, j.Terminal, saved, total)
	defer j.progress.stop()
	if saved == total {
		return nil
	}
	for i, p := range parts {
		if j.work.has(p.name) {
			j.progress.log.Info("already quantized", "part", p.name)
		} else if err := j.quantizePart(ctx, i, p); err != nil {
			return err
		}
		if i < min(len(parts)-1, len(j.Model.Layers)) {
			if err := j.advance(ctx, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// observer accumulates the Hessians of a part's matrices.
type observer struct {
	// hessians is keyed by the name of the first matrix in each group that shares an input.
	hessians map[string]*ldlq.Hessian
	*routing
}

// Input implements [cpu.Observer].
func (o observer) Input(name string, rows []float32) {
	if h := o.hessians[name]; h != nil {
		h.Add(rows)
	}
}

func (j *job) quantizePart(ctx context.Context, index int, p part) (err error) {
	o := observer{hessians: map[string]*ldlq.Hessian{}}
	for _, linears := range p.sharing {
		o.hessians[linears[0].Name] = ldlq.NewHessian(linears[0].In)
	}
	if p.moe != nil {
		o.routing = newRouting(p.moe, j.config.Kernels)
	}
	var layer *cpu.Layer
	switch {
	case p.mtp:
		if layer, err = cpu.LoadMTPLayer(ctx, j.Model, j.weights, j.config); err == nil {
			defer layer.Close()
			err = j.observeMTP(ctx, layer, o)
		}
	case index < len(j.Model.Layers):
		if layer, err = cpu.LoadLayer(ctx, j.Model, index, j.weights, j.config); err == nil {
			defer layer.Close()
			err = j.eachRow(ctx, func(s *cpu.Sequence) error { return layer.Observe(s, o) })
		}
	default:
		err = j.observeHead(ctx, o)
	}
	if err != nil {
		return err
	}
	return j.work.save(p.name, func(out *checkpoint.Writer) error {
		for _, linears := range p.sharing {
			if err := j.quantizeMatrices(ctx, out, o.hessians[linears[0].Name], linears...); err != nil {
				return err
			}
			delete(o.hessians, linears[0].Name)
		}
		for i := 0; p.moe != nil && i < len(p.moe.Experts); i++ {
			e := p.moe.Experts[i]
			up, down := o.routing.hessians(layer, i, e)
			if err := j.quantizeMatrices(ctx, out, up, e.Gate, e.Up); err != nil {
				return err
			}
			if err := j.quantizeMatrices(ctx, out, down, e.Down); err != nil {
				return err
			}
		}
		return j.source.Verify(ctx)
	})
}

// quantizeMatrices quantizes matrices that share an input, whose Hessian is h.
func (j *job) quantizeMatrices(ctx context.Context, out *checkpoint.Writer, h *ldlq.Hessian, linears ...model.Linear) error {
	if h.Rows() == 0 {
		return fmt.Errorf("%s: no input of %s is finite, so the model is broken before it", j.Dir, linears[0].Name)
	}
	factor := h.Factor(seed(linears[0].Name + ".inputs"))
	for _, l := range linears {
		if err := j.quantizeMatrix(ctx, out, l, factor); err != nil {
			return err
		}
	}
	return nil
}

// seed depends on a name alone, so that a resumed run gives the same bytes.
func seed(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

// sourceMatrix reads a matrix as floats. For a tied output head it reads the embedding.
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
	result, err := ldlq.Quantize(ctx, weights, l.In, l.Out, factor, j.bits[l.Name], seed(l.Name), j.progress.add)
	if err != nil {
		return err
	}
	j.progress.quantized(l.Name, j.bits[l.Name], result.Error)
	return out.AddQuantized(l.Name, result.Layer, result.Trellis, bias)
}

// observeHead passes the output head's inputs to o. It must run last, since it normalizes the calibration rows in place.
func (j *job) observeHead(ctx context.Context, o cpu.Observer) error {
	norm, err := j.weights.Vector(j.Model.FinalNorm)
	if err != nil {
		return err
	}
	return j.eachRow(ctx, func(s *cpu.Sequence) error {
		for row := range slices.Chunk(s.Hidden, j.Model.Hidden) {
			j.config.Kernels.Norm(row, row, norm, j.Model.NormEpsilon)
		}
		o.Input(j.Model.Head.Name, s.Hidden)
		return nil
	})
}

// advance runs the calibration rows through a layer, with the quantized weights that were saved for it.
func (j *job) advance(ctx context.Context, index int) error {
	var weights cpu.Source = j.weights
	layers := []int{index}
	if a := j.Model.Layers[index].Attention; a != nil && !a.HasOwnKV() {
		layers = append(layers, a.CacheLayer)
	}
	for _, i := range layers {
		saved, err := j.work.open(layerPart(i))
		if err != nil {
			return err
		}
		defer saved.Close()
		weights = overlay{weights, saved}
	}
	layer, err := cpu.LoadLayer(ctx, j.Model, index, weights, j.config)
	if err != nil {
		return err
	}
	defer layer.Close()
	return j.eachRow(ctx, layer.Advance)
}

func (j *job) eachRow(ctx context.Context, run func(*cpu.Sequence) error) error {
	for i := range j.sequences {
		if err := cmp.Or(run(&j.sequences[i]), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// overlay is a source, with the matrices of a saved part in place of its own.
type overlay struct {
	cpu.Source
	saved *hf.Weights
}

func (o overlay) Matrix(l model.Linear) (checkpoint.Matrix, error) {
	if _, ok := o.saved.Tensors[l.Name+".trellis"]; !ok {
		return o.Source.Matrix(l)
	}
	return checkpoint.ReadMatrix(o.saved, l)
}
