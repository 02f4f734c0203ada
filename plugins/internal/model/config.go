package model

import (
	"cmp"
	"maps"
	"slices"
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

	family string
	// normOffset is added to the weights of the usual norms.
	normOffset float32
	// layerKeys are those that the family reads in per_layer_config.
	layerKeys []string
	source    *source
	// mtp makes stack describe one more layer, for takeMTP. mtpLayer, if set, is the prefix of that layer's tensor
	// names.
	mtp      bool
	mtpLayer string
}

// decode reads config.json into keys, a family's struct that embeds c.
func (c *config) decode(s *source, keys any) error {
	c.source = s
	return cmp.Or(s.DecodeConfig(keys), c.checkGeneralKeys())
}

// checkGeneralKeys refuses the keys that change a model of any family in transformers, and that are not supported here.
func (c *config) checkGeneralKeys() error {
	general := struct {
		Causal  bool                      `json:"is_causal"`
		ByLayer map[string]map[string]any `json:"per_layer_config"`
	}{Causal: true}
	if err := c.source.DecodeConfig(&general); err != nil {
		return err
	}
	if !general.Causal {
		return c.source.unsupported("is_causal is false, and attention in both directions is not supported")
	}
	for _, layer := range slices.Sorted(maps.Keys(general.ByLayer)) {
		for _, key := range slices.Sorted(maps.Keys(general.ByLayer[layer])) {
			if !slices.Contains(c.layerKeys, key) {
				return c.source.unsupported("per_layer_config gives layer %s its own %s, which is not supported", layer, key)
			}
		}
	}
	return nil
}

func (c *config) check() error {
	s := c.source
	if err := cmp.Or(
		s.checkSize("vocab_size", c.Vocab, maxVocab),
		s.checkSize("hidden_size", c.Hidden, maxWidth),
		s.checkSize("intermediate_size", c.Intermediate, maxWidth),
		s.checkSize("num_hidden_layers", c.Layers, maxLayers),
		s.checkSize("num_attention_heads", c.Heads, maxHeads),
		s.checkSize("max_position_embeddings", c.Context, maxContext),
	); err != nil {
		return err
	}
	if c.NormEpsilon < 0 {
		return s.invalid("rms_norm_eps is negative")
	}
	c.KVHeads, c.HeadSize = cmp.Or(c.KVHeads, &c.Heads), cmp.Or(c.HeadSize, new(c.Hidden/c.Heads))
	return c.checkHeads(*c.KVHeads, *c.HeadSize)
}

func (c *config) checkHeads(kvHeads, size int) error {
	s := c.source
	if err := cmp.Or(s.checkSize("num_key_value_heads", kvHeads, maxHeads), s.checkSize("head_dim", size, MaxHeadSize)); err != nil {
		return err
	}
	switch {
	case c.Heads%kvHeads != 0:
		return s.invalid("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c.Heads, kvHeads)
	case size%2 != 0:
		return s.invalid("head_dim is %d, and RoPE rotates pairs", size)
	}
	return nil
}

func (s *source) checkSize(key string, value, limit int) error {
	if value < 1 || value > limit {
		return s.invalid("%s is %d, and must be from 1 to %d", key, value, limit)
	}
	return nil
}

func (s *source) checkPositive(key string, value float32) error {
	if value <= 0 {
		return s.invalid("%s is %g, and must be positive", key, value)
	}
	return nil
}
