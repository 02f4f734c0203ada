package model

import (
	"cmp"
	"fmt"
	"math"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

var activations = map[string]ActivationKind{
	"silu": SiLU, "swish": SiLU,
	"gelu_pytorch_tanh": GELUTanh, "gelu_new": GELUTanh,
}

// decoder decodes config.json into keys, and describes a model like Llama. A family then changes what it does differently.
func (c *config) decoder(s *source, keys any, defaults hf.Rope) (*Model, error) {
	if err := c.decode(s, keys); err != nil {
		return nil, err
	}
	m, err := c.stack()
	if err != nil {
		return nil, err
	}
	rope, err := s.Rope(defaults)
	if err != nil {
		return nil, err
	}
	// transformers ignores the key in the families that have no default for it, and other programs do not.
	if defaults.PartialFactor == 0 && cmp.Or(rope.PartialFactor, 1) != 1 {
		return nil, s.unsupported("partial_rotary_factor is %g, and this family rotates whole heads", rope.PartialFactor)
	}
	return m, c.addRope(m, rope, *c.HeadSize)
}

// stack checks the sizes, and describes everything but RoPE.
func (c *config) stack() (*Model, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	activation, ok := activations[c.Activation]
	if !ok {
		return nil, c.source.unsupported("the activation %q is not supported", c.Activation)
	}
	m := &Model{
		Family: c.family, Vocab: c.Vocab, Hidden: c.Hidden, TrainedContext: c.Context,
		Embedding:      Linear{Name: c.source.body + "embed_tokens", In: c.Hidden, Out: c.Vocab, Plain: true},
		FinalNorm:      c.norm(c.source.body+"norm", c.Hidden),
		Head:           Linear{Name: c.source.head + "lm_head", In: c.Hidden, Out: c.Vocab},
		Tied:           c.Tied,
		EmbeddingScale: 1, ResidualScale: 1, LogitDivisor: 1,
		NormEpsilon: c.NormEpsilon,
		Activation:  Activation{Kind: activation},
	}
	for i := 0; i < c.Layers || i == c.Layers && c.mtp; i++ {
		m.Layers = append(m.Layers, Layer{
			MixerNorm:       c.layerNorm(i, "input_layernorm"),
			FeedForwardNorm: c.layerNorm(i, "post_attention_layernorm"),
			Attention:       c.attention(i, *c.KVHeads, *c.HeadSize),
			MLP:             c.mlp(c.name(i, "mlp"), c.Intermediate),
		})
	}
	return m, nil
}

// name returns the full name of a module in a layer.
func (c *config) name(layer int, part string) string {
	if layer == c.Layers && c.mtpLayer != "" {
		return c.mtpLayer + part
	}
	return fmt.Sprintf("%slayers.%d.%s", c.source.body, layer, part)
}

func vector(name string, size int) Vector { return Vector{Name: name, Size: size, Scale: 1} }

func (c *config) norm(module string, size int) Vector {
	return Vector{Name: module + ".weight", Size: size, Offset: c.normOffset, Scale: 1}
}

func (c *config) layerNorm(layer int, module string) Vector {
	return c.norm(c.name(layer, module), c.Hidden)
}

func (c *config) attention(layer, kvHeads, size int) *Attention {
	return &Attention{
		Heads: c.Heads, KVHeads: kvHeads, HeadSize: size, CacheLayer: layer,
		Query:  Linear{Name: c.name(layer, "self_attn.q_proj"), In: c.Hidden, Out: c.Heads * size},
		Key:    Linear{Name: c.name(layer, "self_attn.k_proj"), In: c.Hidden, Out: kvHeads * size},
		Value:  Linear{Name: c.name(layer, "self_attn.v_proj"), In: c.Hidden, Out: kvHeads * size},
		Output: Linear{Name: c.name(layer, "self_attn.o_proj"), In: c.Heads * size, Out: c.Hidden},
		Scale:  float32(1 / math.Sqrt(float64(size))),
	}
}

func (c *config) mlp(name string, width int) *MLP {
	return &MLP{
		Gate: Linear{Name: name + ".gate_proj", In: c.Hidden, Out: width},
		Up:   Linear{Name: name + ".up_proj", In: c.Hidden, Out: width},
		Down: Linear{Name: name + ".down_proj", In: width, Out: c.Hidden},
	}
}

// fuse records that one tensor holds those matrices, one after the other.
func fuse(tensor string, linears ...*Linear) {
	rows := 0
	for _, l := range linears {
		l.Fused = Fused{Weight: tensor, First: rows, Step: 1}
		rows += l.Out
	}
	for _, l := range linears {
		l.Fused.Rows = rows
	}
}

func (c *config) normalizeHeads(m *Model) {
	for i, l := range m.Layers {
		a := l.Attention
		a.QueryNorm, a.KeyNorm = c.norm(c.name(i, "self_attn.q_norm"), a.HeadSize), c.norm(c.name(i, "self_attn.k_norm"), a.HeadSize)
	}
}

// biasAttention sets the biases of the queries, keys and values, and of the output.
func (m *Model) biasAttention(inputs, output bool) {
	for _, l := range m.Layers {
		a := l.Attention
		a.Query.Bias, a.Key.Bias, a.Value.Bias, a.Output.Bias = inputs, inputs, inputs, output
	}
}

func (m *MLP) bias(bias bool) { m.Gate.Bias, m.Up.Bias, m.Down.Bias = bias, bias, bias }
