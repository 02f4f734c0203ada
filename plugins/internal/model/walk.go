package model

import "slices"

// Linears lists the matrices of the layers, routers included: all but the embeddings, the head and the MTP head.
func (m *Model) Linears() []Linear {
	var all []Linear
	if m.PerLayer != nil {
		all = append(all, m.PerLayer.Projection)
	}
	for i := range m.Layers {
		all = append(all, m.Layers[i].Linears()...)
	}
	return all
}

// Embeddings lists the tables that have a row for each token.
func (m *Model) Embeddings() []Linear {
	if m.PerLayer != nil {
		return []Linear{m.Embedding, m.PerLayer.Embedding}
	}
	return []Linear{m.Embedding}
}

// Vectors lists every tensor that is not a matrix or a matrix's bias, but for the MTP head's.
func (m *Model) Vectors() []Vector {
	var all []Vector
	for i := range m.Layers {
		all = append(all, m.Layers[i].Vectors()...)
	}
	if m.PerLayer != nil {
		all = append(all, m.PerLayer.Norm)
	}
	return append(all, m.FinalNorm)
}

// Linears lists the layer's matrices.
func (l *Layer) Linears() []Linear {
	var all []Linear
	if a := l.Attention; a != nil {
		all = append(all, a.Query, a.Key, a.Value, a.Output)
	}
	if d := l.DeltaNet; d != nil {
		all = append(all, d.QKV, d.Z, d.A, d.B, d.Output)
	}
	if l.MLP != nil {
		all = append(all, l.MLP.Gate, l.MLP.Up, l.MLP.Down)
	}
	if l.MoE != nil {
		all = append(all, l.MoE.Router, l.MoE.SharedGate)
		for _, e := range l.MoE.Experts {
			all = append(all, e.Gate, e.Up, e.Down)
		}
	}
	if l.PerLayer != nil {
		all = append(all, l.PerLayer.Gate, l.PerLayer.Down)
	}
	return slices.DeleteFunc(all, func(l Linear) bool { return l.Name == "" })
}

// Vectors lists the layer's vectors.
func (l *Layer) Vectors() []Vector {
	all := []Vector{l.MixerNorm, l.AfterMixerNorm, l.FeedForwardNorm, l.AfterFeedForwardNorm, l.Scale}
	if a := l.Attention; a != nil {
		all = append(all, a.QueryNorm, a.KeyNorm, a.Sinks)
	}
	if d := l.DeltaNet; d != nil {
		all = append(all, d.Convolution, d.ALog, d.DtBias, d.Norm)
	}
	if e := l.MoE; e != nil {
		all = append(all, e.ChoiceBias, e.ExpertScales, e.RouterNorm, e.ExpertNorm, e.AfterExpertNorm, e.AfterSharedNorm)
	}
	if l.PerLayer != nil {
		all = append(all, l.PerLayer.Norm)
	}
	return slices.DeleteFunc(all, func(v Vector) bool { return v.Name == "" })
}
