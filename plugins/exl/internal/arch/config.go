package arch

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/hf"
)

// Limits on config.json, far above any published model. Nothing is allocated by a size before it is checked.
const (
	maxVocab   = 1 << 22
	maxWidth   = 1 << 18
	maxLayers  = 1 << 10
	maxHeads   = 1 << 10
	maxExperts = 1 << 16 // in all layers together
	maxContext = 1 << 30
)

// config has the keys that the families share. A family fills in transformers' defaults, and decodes over them.
type config struct {
	Vocab        int `json:"vocab_size"`
	Hidden       int `json:"hidden_size"`
	Intermediate int `json:"intermediate_size"`
	Layers       int `json:"num_hidden_layers"`
	Heads        int `json:"num_attention_heads"`
	Context      int `json:"max_position_embeddings"`
	// These follow from the sizes above when null, whatever their default.
	KVHeads  *int `json:"num_key_value_heads"`
	HeadSize *int `json:"head_dim"`

	Activation  string  `json:"hidden_act"`
	NormEpsilon float32 `json:"rms_norm_eps"`
	Tied        bool    `json:"tie_word_embeddings"`

	// prefix goes before every tensor's name.
	prefix string
}

func (c *config) check(f *hf.Folder) error {
	if err := cmp.Or(
		checkSize(f, "vocab_size", c.Vocab, maxVocab),
		checkSize(f, "hidden_size", c.Hidden, maxWidth),
		checkSize(f, "intermediate_size", c.Intermediate, maxWidth),
		checkSize(f, "num_hidden_layers", c.Layers, maxLayers),
		checkSize(f, "num_attention_heads", c.Heads, maxHeads),
		checkSize(f, "max_position_embeddings", c.Context, maxContext),
	); err != nil {
		return err
	}
	c.KVHeads, c.HeadSize = cmp.Or(c.KVHeads, &c.Heads), cmp.Or(c.HeadSize, new(c.Hidden/c.Heads))
	if err := cmp.Or(
		checkSize(f, "num_key_value_heads", *c.KVHeads, maxHeads),
		checkSize(f, "head_dim", *c.HeadSize, MaxHeadSize),
	); err != nil {
		return err
	}
	switch {
	case c.Heads%*c.KVHeads != 0:
		return invalid(f, "num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c.Heads, *c.KVHeads)
	case *c.HeadSize%2 != 0:
		return invalid(f, "head_dim is %d, and a rope turns pairs", *c.HeadSize)
	case c.NormEpsilon < 0:
		return invalid(f, "rms_norm_eps is negative")
	}
	return nil
}

func checkSize(f *hf.Folder, key string, value, limit int) error {
	if value < 1 || value > limit {
		return invalid(f, "%s is %d, and must be from 1 to %d", key, value, limit)
	}
	return nil
}
