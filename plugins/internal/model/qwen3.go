package model

import "github.com/tacho/tacho/plugins/internal/format/hf"

func qwen3(s *source) (*Model, error) {
	c := qwenDefaults("qwen3")
	c.HeadSize = new(128)
	m, err := c.decoder(s, &c, hf.Rope{})
	if err != nil {
		return nil, err
	}
	c.normalizeHeads(m)
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	return m, c.addWindows(m)
}
