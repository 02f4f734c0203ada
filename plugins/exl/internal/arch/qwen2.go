package arch

import "github.com/tacho/tacho/plugins/internal/hf"

// qwenConfig is shared by the Qwen families.
type qwenConfig struct {
	config
	windows
	UseWindow bool `json:"use_sliding_window"`
	// FullLayers is how many layers come before the first that slides.
	FullLayers    int  `json:"max_window_layers"`
	AttentionBias bool `json:"attention_bias"`
}

func qwenDefaults() qwenConfig {
	return qwenConfig{
		config: config{
			Vocab: 151936, Hidden: 4096, Intermediate: 22016, Layers: 32, Heads: 32, KVHeads: new(32),
			Context: 32768, Activation: "silu", NormEpsilon: 1e-6,
		},
		windows:    windows{Window: new(4096)},
		FullLayers: 28,
	}
}

func (c *qwenConfig) slide(f *hf.Folder, m *Model) error {
	if !c.UseWindow {
		c.Window = nil
	}
	return c.apply(f, m, func(layer int) bool { return layer >= c.FullLayers })
}

func qwen2(f *hf.Folder) (*Model, error) {
	c := qwenDefaults()
	m, err := c.decoder(f, &c)
	if err != nil {
		return nil, err
	}
	for i := range m.Layers {
		l := &m.Layers[i]
		l.Query.Bias, l.Key.Bias, l.Value.Bias = true, true, true
	}
	return m, c.slide(f, m)
}
