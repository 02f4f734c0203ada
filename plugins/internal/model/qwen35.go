package model

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// maxTaps is the longest convolution.
const maxTaps = 16

// qwen35Config is that of Qwen3.5, and of 3.6 and 3.8, which use its classes.
type qwen35Config struct {
	config
	AttentionBias bool     `json:"attention_bias"`
	LayerTypes    []string `json:"layer_types"`
	// Interval is the distance between layers of attention.
	Interval int `json:"full_attention_interval"`
	// transformers ignores these, and other programs follow them.
	Gated    bool   `json:"attn_output_gate"`
	GateType string `json:"output_gate_type"`

	Taps       int `json:"linear_conv_kernel_dim"`
	KeyHeads   int `json:"linear_num_key_heads"`
	ValueHeads int `json:"linear_num_value_heads"`
	KeySize    int `json:"linear_key_head_dim"`
	ValueSize  int `json:"linear_value_head_dim"`
}

func qwen35Defaults() qwen35Config {
	return qwen35Config{
		config: config{
			family: "qwen3_5_text", Vocab: 248320, Hidden: 4096, Intermediate: 12288, Layers: 32, Heads: 16, KVHeads: new(4),
			HeadSize: new(256), Context: 32768, Activation: "silu", NormEpsilon: 1e-6, normOffset: 1, mtp: true, mtpLayer: "mtp.layers.0.",
		},
		Interval: 4, Gated: true, GateType: "silu", Taps: 4, KeyHeads: 16, ValueHeads: 32, KeySize: 128, ValueSize: 128,
	}
}

func qwen35(s *source) (*Model, error) {
	c := qwen35Defaults()
	m, err := c.describe(s, &c)
	if err != nil {
		return nil, err
	}
	c.addMTP(m)
	return m, nil
}

func qwen35MoE(s *source) (*Model, error) {
	c := struct {
		qwen35Config
		qwenExperts
		SharedWidth int  `json:"shared_expert_intermediate_size"`
		Normalize   bool `json:"norm_topk_prob"`
	}{qwen35Defaults(), qwenExperts{Experts: 256, Active: 8, ExpertWidth: 512}, 512, true}
	c.family, c.Hidden, c.Layers, c.KVHeads = "qwen3_5_moe_text", 2048, 40, new(2)
	m, err := c.describe(s, &c)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkExperts(c.sizes()), s.checkSize("shared_expert_intermediate_size", c.SharedWidth, maxWidth)); err != nil {
		return nil, err
	}
	if !c.Normalize { // transformers ignores it, and other programs follow it.
		return nil, s.unsupported("norm_topk_prob is false, which is not supported in this family")
	}
	for i := range m.Layers {
		l := &m.Layers[i]
		l.MLP, l.MoE = c.mlp(c.name(i, "mlp.shared_expert"), c.SharedWidth), c.moe(i, "mlp.gate", "mlp.experts", c.sizes())
		l.MoE.fuse(c.name(i, "mlp.experts.gate_up_proj"), c.name(i, "mlp.experts.down_proj"))
		l.MoE.SharedGate = Linear{Name: c.name(i, "mlp.shared_expert_gate"), In: c.Hidden, Out: 1, Plain: true}
	}
	c.addMTP(m)
	return m, nil
}

func (c *qwen35Config) addMTP(m *Model) {
	m.ignored = append(m.ignored, "mtp.")
	c.takeMTP(m, "mtp_num_hidden_layers", MTP{
		EmbeddingNorm: c.norm("mtp.pre_fc_norm_embedding", c.Hidden), HiddenNorm: c.norm("mtp.pre_fc_norm_hidden", c.Hidden),
		Projection: Linear{Name: "mtp.fc"}, FinalNorm: c.norm("mtp.norm", c.Hidden),
	})
}

// describe decodes config.json into keys, which embeds c.
func (c *qwen35Config) describe(s *source, keys any) (*Model, error) {
	m, err := c.decoder(s, keys, hf.Rope{PartialFactor: 0.25})
	if err != nil {
		return nil, err
	}
	if err := c.checkMixers(m); err != nil {
		return nil, err
	}
	c.normalizeHeads(m)
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	for i := range m.Layers {
		l, recurrent := &m.Layers[i], i < c.Layers && (i+1)%c.Interval != 0
		if i < len(c.LayerTypes) {
			recurrent = c.LayerTypes[i] == linearAttention
		}
		if recurrent {
			l.Attention, l.DeltaNet = nil, c.deltaNet(i)
		} else {
			l.Attention.Gated, l.Attention.Query.Out = true, 2*l.Attention.Query.Out
		}
	}
	return m, nil
}

func (c *qwen35Config) checkMixers(m *Model) error {
	s := c.source
	if err := cmp.Or(
		c.checkLayerTypes(c.LayerTypes, fullAttention, linearAttention),
		s.checkSize("full_attention_interval", c.Interval, maxLayers),
		s.checkSize("linear_conv_kernel_dim", c.Taps, maxTaps),
		s.checkSize("linear_num_key_heads", c.KeyHeads, maxHeads),
		s.checkSize("linear_num_value_heads", c.ValueHeads, maxHeads),
		s.checkSize("linear_key_head_dim", c.KeySize, MaxHeadSize),
		s.checkSize("linear_value_head_dim", c.ValueSize, MaxHeadSize),
	); err != nil {
		return err
	}
	switch {
	case c.ValueHeads%c.KeyHeads != 0:
		return s.invalid("linear_num_value_heads (%d) is not a multiple of linear_num_key_heads (%d)", c.ValueHeads, c.KeyHeads)
	case m.Activation.Kind != SiLU:
		return s.unsupported("the activation %q is not supported in a Gated DeltaNet", c.Activation)
	case c.GateType != "silu" && c.GateType != "swish":
		return s.unsupported("the output_gate_type %q is not supported", c.GateType)
	case !c.Gated:
		return s.unsupported("attn_output_gate is false, which is not supported")
	}
	return nil
}

func (c *qwen35Config) deltaNet(layer int) *DeltaNet {
	name := c.name(layer, "linear_attn.")
	values := c.ValueHeads * c.ValueSize
	channels := 2*c.KeyHeads*c.KeySize + values
	return &DeltaNet{
		KeyHeads: c.KeyHeads, ValueHeads: c.ValueHeads, KeySize: c.KeySize, ValueSize: c.ValueSize,
		QKV:         Linear{Name: name + "in_proj_qkv", In: c.Hidden, Out: channels},
		Z:           Linear{Name: name + "in_proj_z", In: c.Hidden, Out: values},
		A:           Linear{Name: name + "in_proj_a", In: c.Hidden, Out: c.ValueHeads, Plain: true},
		B:           Linear{Name: name + "in_proj_b", In: c.Hidden, Out: c.ValueHeads, Plain: true},
		Output:      Linear{Name: name + "out_proj", In: values, Out: c.Hidden},
		Convolution: Vector{Name: name + "conv1d.weight", Size: channels, Taps: c.Taps, Scale: 1},
		ALog:        vector(name+"A_log", c.ValueHeads),
		DtBias:      vector(name+"dt_bias", c.ValueHeads),
		Norm:        vector(name+"norm.weight", c.ValueSize), // the one norm that does not add 1
	}
}
