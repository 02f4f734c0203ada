package model

import "github.com/tacho/tacho/plugins/internal/format/hf"

// qwenConfig is shared by Qwen2 and Qwen3.
type qwenConfig struct {
	config
	windows
	UseWindow bool `json:"use_sliding_window"`
	// FullLayers is how many layers come before the first that slides.
	FullLayers    int  `json:"max_window_layers"`
	AttentionBias bool `json:"attention_bias"`
}

func qwenDefaults(family string) qwenConfig {
	return qwenConfig{
		config: config{
			family: family, Vocab: 151936, Hidden: 4096, Intermediate: 22016, Layers: 32, Heads: 32, KVHeads: new(32),
			Context: 32768, Activation: "silu", NormEpsilon: 1e-6,
		},
		windows:    windows{Window: new(4096)},
		FullLayers: 28,
	}
}

func (c *qwenConfig) addWindows(m *Model) error {
	if !c.UseWindow {
		c.Window = nil
	}
	return c.applyWindows(m, c.windows, func(layer int) bool { return layer >= c.FullLayers })
}

func qwen2(s *source) (*Model, error) {
	c := qwenDefaults("qwen2")
	m, err := c.decoder(s, &c, hf.Rope{})
	if err != nil {
		return nil, err
	}
	m.biasAttention(true, false)
	return m, c.addWindows(m)
}
