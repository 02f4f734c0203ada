package quantize

import (
	"context"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/mtp"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// mtpBits is what exllamav3's converter gives an MTP head.
const mtpBits = 4

// inspectMTP is [inspectWeights] for an MTP head. A faulty head is not quantized, but copied unchanged.
func (j *job) inspectMTP(ctx context.Context) (digest string, err error) {
	head := map[string]hf.Tensor{}
	add := func(name string) {
		if t, ok := j.weights.Tensors()[name]; ok {
			head[name] = t
		}
	}
	for _, l := range j.Model.MTP.Linears() {
		add(l.Name + ".weight")
		add(l.Name + ".bias")
	}
	for _, v := range j.Model.MTP.Vectors() {
		add(v.Name)
	}
	if digest, err = inspectWeights(ctx, head, func(string) bool { return false }); err != nil {
		j.Model.DropMTP(err)
	}
	if j.Model.MTPError != nil && ctx.Err() == nil {
		j.Log.Warn("no MTP head is quantized", "cause", j.Model.MTPError)
	}
	return digest, ctx.Err()
}

func mtpPart(head *model.MTP) part {
	p := partOf("mtp", head.Layer)
	p.sharing, p.mtp = append(p.sharing, []model.Linear{head.Projection}), true
	return p
}

// observeMTP passes the inputs of the MTP head's matrices to o. The rows must have been through the last layer.
func (j *job) observeMTP(ctx context.Context, layer *cpu.Layer, o cpu.Observer) error {
	norms, err := mtp.ReadNorms(j.Model, j.config.Kernels, j.weights.Vector)
	if err != nil {
		return err
	}
	embedding, err := j.weights.Matrix(j.Model.Embedding)
	if err != nil {
		return err
	}
	width := j.Model.Hidden
	return j.eachRow(ctx, func(s *cpu.Sequence) error {
		inputs := cpu.Sequence{Tokens: s.Tokens, Hidden: make([]float32, 2*len(s.Hidden))}
		var before []float32
		for i, id := range s.Tokens {
			vector, err := embedding.Row(int(id))
			if err != nil {
				return err
			}
			input := inputs.Hidden[2*i*width:][:2*width]
			j.config.Kernels.Add(input[:width], vector, j.Model.EmbeddingScale)
			norms.Prepare(input, before, false)
			before = s.Hidden[i*width:][:width]
		}
		return layer.Observe(&inputs, o)
	})
}
