package model

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// qwenExperts has the keys of Qwen's mixtures of experts.
type qwenExperts struct {
	Experts      int  `json:"num_experts"`
	LocalExperts *int `json:"num_local_experts"` // the same, as newer transformers write it
	Active       int  `json:"num_experts_per_tok"`
	ExpertWidth  int  `json:"moe_intermediate_size"`
}

func (e qwenExperts) sizes() expertSizes {
	return expertSizes{*cmp.Or(e.LocalExperts, &e.Experts), e.Active, e.ExpertWidth, "num_experts", "num_experts_per_tok", "moe_intermediate_size"}
}

func qwen3MoE(s *source) (*Model, error) {
	c := struct {
		qwenConfig
		qwenExperts
		Normalize   bool  `json:"norm_topk_prob"`
		SparseStep  int   `json:"decoder_sparse_step"`
		DenseLayers []int `json:"mlp_only_layers"`
	}{qwenConfig: qwenDefaults("qwen3_moe"), qwenExperts: qwenExperts{Experts: 128, Active: 8, ExpertWidth: 768}, SparseStep: 1}
	c.Hidden, c.Intermediate, c.Layers, c.KVHeads = 2048, 6144, 24, new(4)
	m, err := c.decoder(s, &c, hf.Rope{})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkExperts(c.sizes()), s.checkSize("decoder_sparse_step", c.SparseStep, maxLayers)); err != nil {
		return nil, err
	}
	for i := range m.Layers {
		if l := &m.Layers[i]; (i+1)%c.SparseStep == 0 && !slices.Contains(c.DenseLayers, i) {
			l.MLP, l.MoE = nil, c.moe(i, "mlp.gate", "mlp.experts", c.sizes())
			l.MoE.Normalize = c.Normalize
		}
	}
	c.normalizeHeads(m)
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	c.FullLayers, c.LayerTypes = 0, nil // this family's window is for all layers or none
	return m, c.addWindows(m)
}
