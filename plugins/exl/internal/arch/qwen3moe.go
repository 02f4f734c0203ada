package arch

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/tacho/tacho/plugins/internal/hf"
)

func qwen3MoE(f *hf.Folder) (*Model, error) {
	c := struct {
		qwenConfig
		Experts      int   `json:"num_experts"`
		LocalExperts *int  `json:"num_local_experts"` // the same, as newer transformers write it
		Active       int   `json:"num_experts_per_tok"`
		ExpertWidth  int   `json:"moe_intermediate_size"`
		Normalize    bool  `json:"norm_topk_prob"`
		SparseStep   int   `json:"decoder_sparse_step"`
		DenseLayers  []int `json:"mlp_only_layers"`
	}{qwenConfig: qwenDefaults(), Experts: 128, Active: 8, ExpertWidth: 768, SparseStep: 1}
	c.Hidden, c.Intermediate, c.Layers, c.KVHeads = 2048, 6144, 24, new(4)
	m, err := c.decoder(f, &c)
	if err != nil {
		return nil, err
	}
	experts := *cmp.Or(c.LocalExperts, &c.Experts)
	if err := cmp.Or(
		checkSize(f, "num_experts", experts, maxExperts/c.Layers),
		checkSize(f, "num_experts_per_tok", c.Active, experts),
		checkSize(f, "moe_intermediate_size", c.ExpertWidth, maxWidth),
		checkSize(f, "decoder_sparse_step", c.SparseStep, maxLayers),
	); err != nil {
		return nil, err
	}
	for i := range m.Layers {
		if (i+1)%c.SparseStep != 0 || slices.Contains(c.DenseLayers, i) {
			continue
		}
		l := &m.Layers[i]
		l.Router = &Router{
			Linear: Linear{Name: c.name(i, "mlp.gate"), In: c.Hidden, Out: experts},
			Active: c.Active, Normalize: c.Normalize,
		}
		l.Experts = make([]MLP, experts)
		for e := range l.Experts {
			l.Experts[e] = c.mlp(c.name(i, "mlp.experts."+strconv.Itoa(e)), c.ExpertWidth)
		}
	}
	c.normalizeHeads(m)
	m.biasAttention(c.AttentionBias)
	c.FullLayers, c.LayerTypes = 0, nil // this family's window is for all layers or none
	return m, c.slide(f, m)
}
