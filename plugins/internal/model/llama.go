package model

import "github.com/tacho/tacho/plugins/internal/format/hf"

// llamaConfig is shared by the families that have Llama's keys.
type llamaConfig struct {
	config
	AttentionBias bool `json:"attention_bias"`
	MLPBias       bool `json:"mlp_bias"`
}

func llamaDefaults(family string) llamaConfig {
	return llamaConfig{config: config{
		family: family, Vocab: 32000, Hidden: 4096, Intermediate: 11008, Layers: 32, Heads: 32,
		Context: 2048, Activation: "silu", NormEpsilon: 1e-6,
	}}
}

// describe decodes config.json into keys, which embeds c.
func (c *llamaConfig) describe(s *source, keys any, rope hf.Rope) (*Model, error) {
	m, err := c.decoder(s, keys, rope)
	if err != nil {
		return nil, err
	}
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	for _, l := range m.Layers {
		l.MLP.bias(c.MLPBias)
	}
	return m, nil
}

func llama(s *source) (*Model, error) {
	c := llamaDefaults("llama")
	return c.describe(s, &c, hf.Rope{})
}
