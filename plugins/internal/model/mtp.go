package model

import (
	"encoding/json"
	"slices"
	"strings"
)

// MTP is a multi-token prediction head: one more layer, which predicts the token after next.
//
// Its input at a position is Projection of two concatenated vectors: EmbeddingNorm of that token's embedding, and
// HiddenNorm of the model's hidden state at the position before, taken after the model's FinalNorm. The first position
// uses a hidden state of zeros. The head's own state, after its own FinalNorm, gives the logits, and stands in for the
// model's when it drafts a further token.
type MTP struct {
	EmbeddingNorm, HiddenNorm Vector
	Projection                Linear
	// Layer has attention, whose CacheLayer is the number of the model's layers.
	Layer     Layer
	FinalNorm Vector
	// Embedding and Head, in a checkpoint that has them, take the place of the model's.
	Embedding, Head Linear
}

// Linears lists the head's matrices, but for Embedding and Head.
func (h *MTP) Linears() []Linear {
	if h == nil {
		return nil
	}
	return append(h.Layer.Linears(), h.Projection)
}

// Vectors lists the head's vectors.
func (h *MTP) Vectors() []Vector {
	if h == nil {
		return nil
	}
	return append(h.Layer.Vectors(), h.EmbeddingNorm, h.HiddenNorm, h.FinalNorm)
}

// LayersWithMTP counts the layers, and that of the MTP head if there is one.
func (m *Model) LayersWithMTP() int {
	if m.MTP == nil {
		return len(m.Layers)
	}
	return len(m.Layers) + 1
}

// Layer returns layer i of the [Model.LayersWithMTP]. The MTP head's is the last.
func (m *Model) Layer(i int) *Layer {
	if i == len(m.Layers) {
		return &m.MTP.Layer
	}
	return &m.Layers[i]
}

// OfMTP describes what follows the MTP head's Projection, as a model of one layer.
func (m *Model) OfMTP() *Model {
	head := *m
	head.Layers, head.FinalNorm, head.MTP = []Layer{m.MTP.Layer}, m.MTP.FinalNorm, nil
	return &head
}

// DropMTP leaves the model without its head, for that cause.
func (m *Model) DropMTP(cause error) { m.MTP, m.MTPError = nil, cause }

// takeMTP turns the last layer into the MTP head, if that key of config.json or the weights say that there is one. A
// fault in the head sets MTPError, and never fails the model.
func (c *config) takeMTP(m *Model, key string, head MTP) {
	head.Layer, m.Layers = m.Layers[c.Layers], m.Layers[:c.Layers]
	head.Projection.In, head.Projection.Out = 2*c.Hidden, c.Hidden
	s, stored := c.source, false
	for name := range s.tensors {
		stored = stored || strings.HasPrefix(name, c.name(c.Layers, ""))
	}
	var keys map[string]json.RawMessage
	_ = s.DecodeConfig(&keys)
	layers := string(keys[key])
	switch named := !slices.Contains([]string{"", "null", "0"}, layers); {
	case !named && !stored:
	case named && layers != "1":
		m.MTPError = s.unsupported("%s is %s, and only a head of one layer is supported", key, layers)
	case string(keys["mtp_use_dedicated_embeddings"]) == "true":
		m.MTPError = s.unsupported("mtp_use_dedicated_embeddings is true, which is not supported")
	case s.tensors != nil && !stored:
		m.MTPError = s.invalid("%s is 1, and the weights have no MTP head", key)
	default:
		m.MTP = &head
	}
}
