package model

import "github.com/tacho/tacho/plugins/internal/format/hf"

func smolLM3(s *source) (*Model, error) {
	c := struct {
		llamaConfig
		windows
		UseWindow bool `json:"use_sliding_window"`
		// UsesRope has 0 for a layer without RoPE, despite the key's name.
		UsesRope       []int `json:"no_rope_layers"`
		NoRopeInterval int   `json:"no_rope_layer_interval"`
	}{llamaConfig: llamaDefaults("smollm3"), NoRopeInterval: 4}
	c.Vocab, c.Hidden, c.Layers, c.Heads, c.KVHeads, c.Context, c.Tied = 128256, 2048, 36, 16, new(4), 32768, true
	m, err := c.describe(s, &c, hf.Rope{Theta: 2e6})
	if err != nil {
		return nil, err
	}
	if err := s.checkSize("no_rope_layer_interval", c.NoRopeInterval, maxLayers); err != nil {
		return nil, err
	}
	if c.UsesRope != nil && len(c.UsesRope) < c.Layers {
		return nil, s.invalid("no_rope_layers has %d entries for %d layers", len(c.UsesRope), c.Layers)
	}
	for i, l := range m.Layers {
		if c.UsesRope == nil && (i+1)%c.NoRopeInterval == 0 || c.UsesRope != nil && c.UsesRope[i] == 0 {
			l.Attention.Rope = NoRope
		}
	}
	return m, c.applyWindows(m, c.windows, func(layer int) bool { return c.UseWindow && m.Layers[layer].Attention.Rope == NoRope })
}
