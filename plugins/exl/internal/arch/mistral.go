package arch

import "github.com/tacho/tacho/plugins/internal/hf"

func mistral(f *hf.Folder) (*Model, error) {
	c := struct {
		config
		windows
	}{
		config{
			Vocab: 32000, Hidden: 4096, Intermediate: 14336, Layers: 32, Heads: 32, KVHeads: new(8),
			Context: 131072, Activation: "silu", NormEpsilon: 1e-6,
		},
		windows{Window: new(4096)},
	}
	m, err := c.decoder(f, &c)
	if err != nil {
		return nil, err
	}
	return m, c.apply(f, m, everyLayer)
}
