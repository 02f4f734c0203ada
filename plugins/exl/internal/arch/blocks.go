package arch

import (
	"fmt"
	"math"

	"github.com/tacho/tacho/plugins/internal/hf"
)

var activations = map[string]Activation{
	"silu": SiLU, "swish": SiLU,
	"gelu_pytorch_tanh": GELUTanh, "gelu_new": GELUTanh,
}

// decoder decodes config.json into keys, a family's struct that embeds c, and describes a model like Llama.
// A family then changes what it does differently.
func (c *config) decoder(f *hf.Folder, keys any) (*Model, error) {
	if err := f.DecodeConfig(keys); err != nil {
		return nil, err
	}
	m, err := c.stack(f)
	if err != nil {
		return nil, err
	}
	rope, err := f.Rope()
	if err != nil {
		return nil, err
	}
	return m, c.addRope(f, m, rope)
}

// stack checks the sizes, and describes all but the ropes.
func (c *config) stack(f *hf.Folder) (*Model, error) {
	if err := c.check(f); err != nil {
		return nil, err
	}
	activation, ok := activations[c.Activation]
	if !ok {
		return nil, unsupported(f, "the activation %q is not supported", c.Activation)
	}
	m := &Model{
		Vocab: c.Vocab, Hidden: c.Hidden, Heads: c.Heads, KVHeads: *c.KVHeads, HeadSize: *c.HeadSize,
		TrainedContext: c.Context,
		Embedding:      Linear{Name: c.prefix + "model.embed_tokens", In: c.Hidden, Out: c.Vocab},
		FinalNorm:      c.prefix + "model.norm.weight",
		Head:           Linear{Name: c.prefix + "lm_head", In: c.Hidden, Out: c.Vocab},
		Tied:           c.Tied,
		EmbeddingScale: 1,
		AttentionScale: float32(1 / math.Sqrt(float64(*c.HeadSize))),
		NormEpsilon:    c.NormEpsilon,
		Activation:     activation,
	}
	queries, keys := m.Heads*m.HeadSize, m.KVHeads*m.HeadSize
	for i := range c.Layers {
		m.Layers = append(m.Layers, Layer{
			AttentionNorm:   c.name(i, "input_layernorm.weight"),
			FeedForwardNorm: c.name(i, "post_attention_layernorm.weight"),
			Query:           Linear{Name: c.name(i, "self_attn.q_proj"), In: c.Hidden, Out: queries},
			Key:             Linear{Name: c.name(i, "self_attn.k_proj"), In: c.Hidden, Out: keys},
			Value:           Linear{Name: c.name(i, "self_attn.v_proj"), In: c.Hidden, Out: keys},
			Output:          Linear{Name: c.name(i, "self_attn.o_proj"), In: queries, Out: c.Hidden},
			Experts:         []MLP{c.mlp(c.name(i, "mlp"), c.Intermediate)},
		})
	}
	return m, nil
}

// name is that of a part of a layer.
func (c *config) name(layer int, part string) string {
	return fmt.Sprintf("%smodel.layers.%d.%s", c.prefix, layer, part)
}

func (c *config) mlp(name string, width int) MLP {
	return MLP{
		Gate: Linear{Name: name + ".gate_proj", In: c.Hidden, Out: width},
		Up:   Linear{Name: name + ".up_proj", In: c.Hidden, Out: width},
		Down: Linear{Name: name + ".down_proj", In: width, Out: c.Hidden},
	}
}

func (c *config) normalizeHeads(m *Model) {
	for i := range m.Layers {
		m.Layers[i].QueryNorm = c.name(i, "self_attn.q_norm.weight")
		m.Layers[i].KeyNorm = c.name(i, "self_attn.k_norm.weight")
	}
}

func (m *Model) biasAttention(bias bool) {
	for i := range m.Layers {
		l := &m.Layers[i]
		l.Query.Bias, l.Key.Bias, l.Value.Bias, l.Output.Bias = bias, bias, bias, bias
	}
}
