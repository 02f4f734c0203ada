package model

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// phi3 is also Phi-3.5 and Phi-4.
func phi3(s *source) (*Model, error) {
	c := struct {
		config
		Window *int `json:"sliding_window"`
	}{config: config{
		family: "phi3", Vocab: 32064, Hidden: 3072, Intermediate: 8192, Layers: 32, Heads: 32,
		Context: 4096, Activation: "silu", NormEpsilon: 1e-5,
	}}
	if err := c.decode(s, &c); err != nil {
		return nil, err
	}
	m, err := c.stack()
	if err != nil {
		return nil, err
	}
	for i, l := range m.Layers {
		fuse(c.name(i, "self_attn.qkv_proj.weight"), &l.Attention.Query, &l.Attention.Key, &l.Attention.Value)
		fuse(c.name(i, "mlp.gate_up_proj.weight"), &l.MLP.Gate, &l.MLP.Up)
	}
	rope, err := s.Rope(hf.Rope{})
	if err != nil {
		return nil, err
	}
	if rope.Type == "su" || rope.Type == "yarn" { // earlier names
		rope.Type = "longrope"
	}
	rope.OriginalContext = cmp.Or(rope.OriginalContext, 4096)
	return m, cmp.Or(c.addRope(m, rope, *c.HeadSize), c.applyWindows(m, windows{Window: c.Window}, everyLayer))
}
