package arch

import "github.com/tacho/tacho/plugins/internal/hf"

func llama(f *hf.Folder) (*Model, error) {
	c := struct {
		config
		AttentionBias bool `json:"attention_bias"`
		MLPBias       bool `json:"mlp_bias"`
	}{config: config{
		Vocab: 32000, Hidden: 4096, Intermediate: 11008, Layers: 32, Heads: 32,
		Context: 2048, Activation: "silu", NormEpsilon: 1e-6,
	}}
	m, err := c.decoder(f, &c)
	if err != nil {
		return nil, err
	}
	m.biasAttention(c.AttentionBias)
	for _, l := range m.Layers {
		mlp := &l.Experts[0]
		mlp.Gate.Bias, mlp.Up.Bias, mlp.Down.Bias = c.MLPBias, c.MLPBias, c.MLPBias
	}
	return m, nil
}
