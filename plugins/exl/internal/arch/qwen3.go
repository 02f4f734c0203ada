package arch

import "github.com/tacho/tacho/plugins/internal/hf"

func qwen3(f *hf.Folder) (*Model, error) {
	c := qwenDefaults()
	c.HeadSize = new(128)
	m, err := c.decoder(f, &c)
	if err != nil {
		return nil, err
	}
	c.normalizeHeads(m)
	m.biasAttention(c.AttentionBias)
	return m, c.slide(f, m)
}
