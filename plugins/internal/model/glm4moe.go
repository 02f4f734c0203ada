package model

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// glm4MoE is GLM-4.5 to 4.7.
func glm4MoE(s *source) (*Model, error) {
	c := struct {
		config
		AttentionBias bool `json:"attention_bias"`
		HeadNorms     bool `json:"use_qk_norm"`
		DenseLayers   int  `json:"first_k_dense_replace"`

		Experts      int     `json:"n_routed_experts"`
		Shared       int     `json:"n_shared_experts"`
		Active       int     `json:"num_experts_per_tok"`
		ExpertWidth  int     `json:"moe_intermediate_size"`
		Normalize    bool    `json:"norm_topk_prob"`
		Scale        float32 `json:"routed_scaling_factor"`
		Groups       int     `json:"n_group"`
		ActiveGroups int     `json:"topk_group"`
	}{
		config: config{
			family: "glm4_moe", Vocab: 151552, Hidden: 4096, Intermediate: 10944, Layers: 46, Heads: 96, KVHeads: new(8),
			Context: 131072, Activation: "silu", NormEpsilon: 1e-5, mtp: true,
		},
		DenseLayers: 1, Experts: 128, Shared: 1, Active: 8, ExpertWidth: 1408, Normalize: true, Scale: 1, Groups: 1, ActiveGroups: 1,
	}
	m, err := c.decoder(s, &c, hf.Rope{PartialFactor: 0.5})
	if err != nil {
		return nil, err
	}
	sizes := expertSizes{c.Experts, c.Active, c.ExpertWidth, "n_routed_experts", "num_experts_per_tok", "moe_intermediate_size"}
	if err := cmp.Or(
		c.checkExperts(sizes),
		s.checkSize("n_shared_experts", c.Shared, maxWidth/max(c.ExpertWidth, 1)),
		s.checkPositive("routed_scaling_factor", c.Scale),
	); err != nil {
		return nil, err
	}
	if c.ActiveGroups != c.Groups {
		return nil, s.unsupported("choosing experts by groups (n_group) is not supported")
	}
	if m.biasAttention(c.AttentionBias, false); c.HeadNorms {
		c.normalizeHeads(m)
	}
	for i := max(c.DenseLayers, 0); i < len(m.Layers); i++ {
		l := &m.Layers[i]
		l.MLP, l.MoE = c.mlp(c.name(i, "mlp.shared_experts"), c.Shared*c.ExpertWidth), c.moe(i, "mlp.gate", "mlp.experts", sizes)
		l.MoE.Sigmoid, l.MoE.Normalize, l.MoE.Scale = true, c.Normalize, c.Scale
		l.MoE.ChoiceBias = vector(c.name(i, "mlp.gate.e_score_correction_bias"), c.Experts)
	}
	// The MTP head is stored as one more layer.
	m.ignored = append(m.ignored, c.name(c.Layers, ""))
	c.takeMTP(m, "num_nextn_predict_layers", MTP{
		EmbeddingNorm: c.layerNorm(c.Layers, "enorm"), HiddenNorm: c.layerNorm(c.Layers, "hnorm"),
		Projection: Linear{Name: c.name(c.Layers, "eh_proj")}, FinalNorm: c.layerNorm(c.Layers, "shared_head.norm"),
		Embedding: Linear{Name: c.name(c.Layers, "embed_tokens"), In: c.Hidden, Out: c.Vocab, Plain: true},
		Head:      Linear{Name: c.name(c.Layers, "shared_head.head"), In: c.Hidden, Out: c.Vocab},
	})
	return m, nil
}
