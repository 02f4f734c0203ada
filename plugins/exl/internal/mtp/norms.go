package mtp

import (
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Norms holds the RMS norms that are applied before the head's projection.
type Norms struct {
	set                                      *kernel.Set
	epsilon                                  float32
	embedding, hidden, modelFinal, headFinal []float32
}

// ReadNorms reads the norms' weights. The model must have an MTP head.
func ReadNorms(m *model.Model, set *kernel.Set, read func(model.Vector) ([]float32, error)) (n Norms, err error) {
	n.set, n.epsilon = set, m.NormEpsilon
	for weights, v := range map[*[]float32]model.Vector{
		&n.embedding: m.MTP.EmbeddingNorm, &n.hidden: m.MTP.HiddenNorm, &n.modelFinal: m.FinalNorm, &n.headFinal: m.MTP.FinalNorm,
	} {
		if *weights, err = read(v); err != nil {
			break
		}
	}
	return n, err
}

// Prepare completes the projection's input, whose first half must hold the token's embedding. state is the hidden state
// at the previous position, before any final norm, or nil at position 0. drafted says that it came from the head and
// not from the model.
func (n Norms) Prepare(input, state []float32, drafted bool) {
	embedding, hidden, final := input[:len(n.embedding)], input[len(n.embedding):], n.modelFinal
	n.set.Norm(embedding, embedding, n.embedding, n.epsilon)
	if state == nil {
		clear(hidden)
		return
	}
	if drafted {
		final = n.headFinal
	}
	n.set.Norm(hidden, state, final, n.epsilon)
	n.set.Norm(hidden, hidden, n.hidden, n.epsilon)
}
