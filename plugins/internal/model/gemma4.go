package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

type gemma4Config struct {
	gemmaConfig
	Bidirectional string `json:"use_bidirectional_attention"`

	// Full-attention layers have their own head size and number of KV heads. Newer files give those in ByLayer.
	GlobalHeadSize int                 `json:"global_head_dim"`
	GlobalKVHeads  *int                `json:"num_global_key_value_heads"`
	ByLayer        map[int]gemma4Heads `json:"per_layer_config"`
	KeysAreValues  bool                `json:"attention_k_eq_v"`

	// The last SharedLayers have no keys and values of their own.
	SharedLayers int  `json:"num_kv_shared_layers"`
	DoubleWide   bool `json:"use_double_wide_mlp"`

	PerLayerWidth int `json:"hidden_size_per_layer_input"`
	PerLayerVocab int `json:"vocab_size_per_layer_input"`

	HasExperts  bool `json:"enable_moe_block"`
	Experts     int  `json:"num_experts"`
	Active      int  `json:"top_k_experts"`
	ExpertWidth int  `json:"moe_intermediate_size"`
}

type gemma4Heads struct {
	Size    *int `json:"head_dim"`
	KVHeads *int `json:"num_key_value_heads"`
}

func gemma4Defaults() gemma4Config {
	c := gemma4Config{gemmaConfig: gemmaDefaults("gemma4_text"), GlobalHeadSize: 512, PerLayerWidth: 256, PerLayerVocab: 262144}
	c.Vocab, c.Layers, c.Window = 262144, 30, new(512)
	c.layerKeys = []string{"head_dim", "num_key_value_heads"}
	return c
}

func gemma4(s *source) (*Model, error) { return gemma4Defaults().read(s) }

// gemma4Unified has the same language model, with other defaults.
func gemma4Unified(s *source) (*Model, error) {
	c := gemma4Defaults()
	c.Context, c.Window, c.PerLayerWidth = 262144, new(1024), 0
	return c.read(s)
}

func (c gemma4Config) read(s *source) (*Model, error) {
	if err := c.decode(s, &c); err != nil {
		return nil, err
	}
	if c.Bidirectional == "all" { // "vision" leaves text causal
		return nil, s.unsupported(`use_bidirectional_attention "all" is not supported`)
	}
	if n := len(c.LayerTypes); n > 0 {
		c.LayerTypes[n-1] = fullAttention // as transformers does
	}
	m, err := c.describe(func(layer int) bool { return (layer+1)%6 != 0 && layer != c.Layers-1 })
	if err != nil {
		return nil, err
	}
	for _, step := range []func(*Model) error{c.addHeads, c.shareCaches, c.addExperts, c.addPerLayer} {
		if err := step(m); err != nil {
			return nil, err
		}
	}
	global := hf.Rope{Theta: 1e6}
	if c.Ropes.Global == nil {
		global.Type, global.PartialFactor = "proportional", 0.25
	}
	return m, cmp.Or(
		c.addGemmaRope(m, m.Layers[c.Layers-1].Attention.HeadSize, global, c.Ropes.Global),
		c.addGemmaRope(m, *c.HeadSize, hf.Rope{Theta: 1e4}, c.Ropes.Local))
}

func (c *gemma4Config) addHeads(m *Model) error {
	global := gemma4Heads{Size: &c.GlobalHeadSize}
	if c.ByLayer != nil {
		global = c.ByLayer[c.Layers-1]
	} else if c.KeysAreValues {
		global.KVHeads = c.GlobalKVHeads
	}
	for i := range m.Layers {
		l, slides := &m.Layers[i], m.Layers[i].Attention.Window != 0
		kvHeads, size := *c.KVHeads, *c.HeadSize
		if !slides {
			kvHeads, size = *cmp.Or(global.KVHeads, c.KVHeads), *cmp.Or(global.Size, c.HeadSize)
			if err := c.checkHeads(kvHeads, size); err != nil {
				return err
			}
			l.Attention = c.attention(i, kvHeads, size)
		}
		if own := c.ByLayer[i]; c.ByLayer != nil && (*cmp.Or(own.KVHeads, c.KVHeads) != kvHeads || *cmp.Or(own.Size, c.HeadSize) != size) {
			return c.source.unsupported("per_layer_config gives layer %d other heads than the rest of its type, which is not supported", i)
		}
		l.Attention.Scale, l.Attention.NormalizeValues = 1, true
		l.Scale = vector(c.name(i, "layer_scalar"), 1)
	}
	c.normalizeHeads(m)
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	for _, l := range m.Layers {
		if c.KeysAreValues && l.Attention.Window == 0 {
			l.Attention.Value = Linear{}
		}
	}
	return nil
}

// shareCaches makes each of the last SharedLayers layers read the KV cache of the latest layer of its type that has
// one.
func (c *gemma4Config) shareCaches(m *Model) error {
	if c.SharedLayers < 0 || c.SharedLayers >= c.Layers {
		return c.source.invalid("num_kv_shared_layers is %d, and must be from 0 to %d", c.SharedLayers, c.Layers-1)
	}
	first := c.Layers - c.SharedLayers
	for i := first; i < c.Layers; i++ {
		l, a := &m.Layers[i], m.Layers[i].Attention
		a.Key, a.Value, a.KeyNorm, a.CacheLayer = Linear{}, Linear{}, Vector{}, -1
		for earlier, other := range slices.Backward(m.Layers[:first]) {
			if other.Attention.Window == a.Window {
				a.CacheLayer = earlier
				break
			}
		}
		if a.CacheLayer < 0 {
			return c.source.invalid("num_kv_shared_layers leaves layer %d no earlier layer of its type", i)
		}
		if c.DoubleWide {
			l.MLP = c.mlp(c.name(i, "mlp"), 2*c.Intermediate)
		}
		m.ignored = append(m.ignored, c.name(i, "self_attn.k_"), c.name(i, "self_attn.v_"))
	}
	return nil
}

func (c *gemma4Config) addExperts(m *Model) error {
	if !c.HasExperts {
		return nil
	}
	sizes := expertSizes{c.Experts, c.Active, c.ExpertWidth, "num_experts", "top_k_experts", "moe_intermediate_size"}
	if err := c.checkExperts(sizes); err != nil {
		return err
	}
	for i := range m.Layers {
		e := c.moe(i, "router.proj", "experts", sizes)
		e.fuse(c.name(i, "experts.gate_up_proj"), c.name(i, "experts.down_proj"))
		e.ExpertScales = vector(c.name(i, "router.per_expert_scale"), c.Experts)
		e.RouterNorm = Vector{Name: c.name(i, "router.scale"), Size: c.Hidden, Scale: float32(1 / math.Sqrt(float64(c.Hidden)))}
		e.ExpertNorm = c.layerNorm(i, "pre_feedforward_layernorm_2")
		e.AfterSharedNorm, e.AfterExpertNorm = c.layerNorm(i, "post_feedforward_layernorm_1"), c.layerNorm(i, "post_feedforward_layernorm_2")
		m.Layers[i].MoE = e
	}
	return nil
}

func (c *gemma4Config) addPerLayer(m *Model) error {
	s, width := c.source, c.PerLayerWidth
	if width == 0 {
		return nil
	}
	if err := s.checkSize("hidden_size_per_layer_input", width, maxWidth/c.Layers); err != nil {
		return err
	}
	if c.PerLayerVocab < c.Vocab || c.PerLayerVocab > maxVocab {
		return s.invalid("vocab_size_per_layer_input is %d, and must be from %d to %d", c.PerLayerVocab, c.Vocab, maxVocab)
	}
	m.PerLayer = &PerLayerEmbedding{
		Width:      width,
		Embedding:  Linear{Name: s.body + "embed_tokens_per_layer", In: c.Layers * width, Out: c.PerLayerVocab, Plain: true},
		Projection: Linear{Name: s.body + "per_layer_model_projection", In: c.Hidden, Out: c.Layers * width, Plain: true},
		Norm:       c.norm(s.body+"per_layer_projection_norm", width),
	}
	for i := range m.Layers {
		m.Layers[i].PerLayer = &PerLayerBlock{
			Gate: Linear{Name: c.name(i, "per_layer_input_gate"), In: c.Hidden, Out: width, Plain: true},
			Down: Linear{Name: c.name(i, "per_layer_projection"), In: width, Out: c.Hidden, Plain: true},
			Norm: c.layerNorm(i, "post_per_layer_input_norm"),
		}
	}
	return nil
}
