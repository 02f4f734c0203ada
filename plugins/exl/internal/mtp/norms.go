package mtp

import (
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Norms are those that come before the head's Projection.
type Norms struct {
	set                                      *kernel.Set
	epsilon                                  float32
	embedding, hidden, modelFinal, headFinal []float32
}

// ReadNorms takes a model that has a head.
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

// Prepare completes an input that begins with its token's vector. It takes the state before that token, if there is one,
// without a final norm. guessed says that the state is the head's own.
func (n Norms) Prepare(input, state []float32, guessed bool) {
	embedding, hidden, final := input[:len(n.embedding)], input[len(n.embedding):], n.modelFinal
	n.set.Norm(embedding, embedding, n.embedding, n.epsilon)
	if state == nil {
		clear(hidden)
		return
	}
	if guessed {
		final = n.headFinal
	}
	n.set.Norm(hidden, state, final, n.epsilon)
	n.set.Norm(hidden, hidden, n.hidden, n.epsilon)
}
