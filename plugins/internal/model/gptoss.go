package model

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

func gptOSS(s *source) (*Model, error) {
	c := struct {
		config
		windows
		AttentionBias bool    `json:"attention_bias"`
		Experts       int     `json:"num_local_experts"`
		Active        int     `json:"num_experts_per_tok"`
		Alpha         float32 `json:"swiglu_alpha"`
		Limit         float32 `json:"swiglu_limit"`
	}{
		config: config{
			family: "gpt_oss", Vocab: 201088, Hidden: 2880, Intermediate: 2880, Layers: 36, Heads: 64, KVHeads: new(8), HeadSize: new(64),
			Context: 131072, Activation: "silu", NormEpsilon: 1e-5,
		},
		windows: windows{Window: new(128)}, AttentionBias: true, Experts: 128, Active: 4, Alpha: 1.702, Limit: 7,
	}
	m, err := c.decoder(s, &c, hf.Rope{Type: "yarn", Theta: 150000, Factor: 32, OriginalContext: 4096})
	if err != nil {
		return nil, err
	}
	sizes := expertSizes{c.Experts, c.Active, c.Intermediate, "num_local_experts", "num_experts_per_tok", "intermediate_size"}
	if err := cmp.Or(c.checkExperts(sizes), s.checkPositive("swiglu_alpha", c.Alpha), s.checkPositive("swiglu_limit", c.Limit)); err != nil {
		return nil, err
	}
	m.Activation = Activation{ClampedSwiGLU, c.Alpha, c.Limit}
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	for i := range m.Layers {
		l := &m.Layers[i]
		l.Attention.Sinks = vector(c.name(i, "self_attn.sinks"), c.Heads)
		l.MLP, l.MoE = nil, c.moe(i, "mlp.router", "mlp.experts", sizes)
		l.MoE.Router.Bias = true
		l.MoE.fuse(c.name(i, "mlp.experts.gate_up_proj"), c.name(i, "mlp.experts.down_proj"))
		for e := range l.MoE.Experts {
			mlp := &l.MoE.Experts[e]
			// Gates and ups alternate.
			mlp.Gate.Fused.Step, mlp.Up.Fused.First, mlp.Up.Fused.Step = 2, 1, 2
			for _, l := range []*Linear{&mlp.Gate, &mlp.Up, &mlp.Down} {
				l.Bias, l.Fused.Bias, l.Fused.Transposed = true, l.Fused.Weight+"_bias", true
			}
		}
	}
	return m, c.applyWindows(m, c.windows, func(layer int) bool { return layer%2 == 0 })
}
