package model

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

type mistralConfig struct {
	config
	windows
}

func mistralDefaults() mistralConfig {
	return mistralConfig{
		config{
			family: "mistral", Vocab: 32000, Hidden: 4096, Intermediate: 14336, Layers: 32, Heads: 32, KVHeads: new(8),
			Context: 131072, Activation: "silu", NormEpsilon: 1e-6,
		},
		windows{Window: new(4096)},
	}
}

func (c mistralConfig) describe(s *source, rope hf.Rope) (*Model, error) {
	m, err := c.decoder(s, &c, rope)
	if err != nil {
		return nil, err
	}
	return m, c.applyWindows(m, c.windows, everyLayer)
}

func mistral(s *source) (*Model, error) { return mistralDefaults().describe(s, hf.Rope{}) }

func ministral3(s *source) (*Model, error) {
	c := mistralDefaults()
	c.family, c.Vocab, c.Layers, c.HeadSize, c.Context, c.NormEpsilon, c.Window = "ministral3", 131072, 34, new(128), 262144, 1e-5, nil
	return c.describe(s, hf.Rope{
		Type: "yarn", Theta: 1e6, Factor: 16, OriginalContext: 16384, MScale: 1, MScaleAllDim: 1, Truncate: true, QueryGrowth: 0.1,
	})
}

// mistral3 is Mistral Small 3 and Ministral 3: a vision tower around either of the families above.
func mistral3(s *source) (*Model, error) {
	var c struct {
		Type string `json:"model_type"`
	}
	if err := s.DecodeConfig(&c); err != nil {
		return nil, err
	}
	s.wholeTied = cmp.Or(s.wholeTied, new(true))
	switch c.Type {
	case "", "mistral", "mistral3":
		return mistral(s)
	case "ministral3":
		return ministral3(s)
	}
	return nil, s.unsupported("the family %s, within %s, is not supported", c.Type, s.Architecture)
}
