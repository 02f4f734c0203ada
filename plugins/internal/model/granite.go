package model

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// graniteConfig is a Llama with four constant factors.
type graniteConfig struct {
	llamaConfig
	Attention float32 `json:"attention_multiplier"`
	Embedding float32 `json:"embedding_multiplier"`
	Residual  float32 `json:"residual_multiplier"`
	Logits    float32 `json:"logits_scaling"`

	Experts int `json:"num_local_experts"`
	Active  int `json:"num_experts_per_tok"`
}

func graniteDefaults(family string) graniteConfig {
	return graniteConfig{llamaConfig: llamaDefaults(family), Attention: 1, Embedding: 1, Residual: 1, Logits: 1, Experts: 8, Active: 2}
}

// read decodes config.json into keys, which embeds c.
func (c *graniteConfig) read(s *source, keys any) (*Model, error) {
	m, err := c.describe(s, keys, hf.Rope{})
	if err != nil {
		return nil, err
	}
	m.EmbeddingScale, m.ResidualScale, m.LogitDivisor = c.Embedding, c.Residual, c.Logits
	for _, l := range m.Layers {
		l.Attention.Scale = c.Attention
	}
	return m, cmp.Or(
		s.checkPositive("attention_multiplier", c.Attention), s.checkPositive("embedding_multiplier", c.Embedding),
		s.checkPositive("residual_multiplier", c.Residual), s.checkPositive("logits_scaling", c.Logits))
}

// addExperts replaces each layer's MLP with a mixture of experts.
func (c *graniteConfig) addExperts(m *Model) error {
	sizes := expertSizes{c.Experts, c.Active, c.Intermediate, "num_local_experts", "num_experts_per_tok", "intermediate_size"}
	if err := c.checkExperts(sizes); err != nil {
		return err
	}
	for i := range m.Layers {
		l := &m.Layers[i]
		l.MLP, l.MoE = nil, c.moe(i, "block_sparse_moe.router.layer", "block_sparse_moe.experts", sizes)
		l.MoE.fuse(c.name(i, "block_sparse_moe.input_linear.weight"), c.name(i, "block_sparse_moe.output_linear.weight"))
	}
	return nil
}

func granite(s *source) (*Model, error) {
	c := graniteDefaults("granite")
	return c.read(s, &c)
}

func graniteMoE(s *source) (*Model, error) {
	c := graniteDefaults("granitemoe")
	m, err := c.read(s, &c)
	if err != nil {
		return nil, err
	}
	return m, c.addExperts(m)
}

// graniteHybrid describes the Granite 4 models in which every layer is attention, and refuses those with Mamba layers.
func graniteHybrid(s *source) (*Model, error) {
	c := struct {
		graniteConfig
		LayerTypes  []string `json:"layer_types"`
		SharedWidth int      `json:"shared_intermediate_size"`
		Positions   string   `json:"position_embedding_type"`
	}{graniteConfig: graniteDefaults("granitemoehybrid"), SharedWidth: 1024}
	m, err := c.read(s, &c)
	if err != nil {
		return nil, err
	}
	if c.LayerTypes == nil || slices.Contains(c.LayerTypes, "mamba") || slices.Contains(c.LayerTypes, linearAttention) {
		return nil, s.unsupported("a Granite with Mamba layers (layer_types) is not supported")
	}
	err = cmp.Or(c.checkLayerTypes(c.LayerTypes, "attention", fullAttention), s.checkSize("shared_intermediate_size", c.SharedWidth, maxWidth))
	if err == nil && c.Experts != 0 {
		err = c.addExperts(m)
	}
	for i := range m.Layers {
		l := &m.Layers[i]
		l.MLP = c.mlp(c.name(i, "shared_mlp"), c.SharedWidth)
		l.MLP.Down.Name = c.name(i, "shared_mlp.output_linear")
		fuse(c.name(i, "shared_mlp.input_linear.weight"), &l.MLP.Gate, &l.MLP.Up)
		if c.Positions != "rope" {
			l.Attention.Rope = NoRope
		}
	}
	return m, err
}
