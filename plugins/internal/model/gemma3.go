package model

import (
	"cmp"
	"encoding/json"
	"math"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// gemmaConfig is shared by Gemma 3 and 4.
type gemmaConfig struct {
	config
	windows
	HiddenActivation string `json:"hidden_activation"`
	AttentionBias    bool   `json:"attention_bias"`
	// Sliding-window layers have their own RoPE parameters.
	Ropes struct {
		Global json.RawMessage `json:"full_attention"`
		Local  json.RawMessage `json:"sliding_attention"`
	} `json:"rope_parameters"`
	AttentionCap *float64 `json:"attn_logit_softcapping"`
	LogitCap     *float32 `json:"final_logit_softcapping"`
}

func gemmaDefaults(family string) gemmaConfig {
	return gemmaConfig{
		config: config{
			family: family, Vocab: 262208, Hidden: 2304, Intermediate: 9216, Layers: 26, Heads: 8, KVHeads: new(4), HeadSize: new(256),
			Context: 131072, NormEpsilon: 1e-6, Tied: true,
		},
		windows:          windows{Window: new(4096)},
		HiddenActivation: "gelu_pytorch_tanh",
	}
}

// describe describes everything but RoPE. The caller must add the global RoPE first, and then the local one.
func (c *gemmaConfig) describe(slides func(layer int) bool) (*Model, error) {
	switch {
	case c.AttentionCap != nil:
		return nil, c.source.unsupported("attn_logit_softcapping is not supported")
	case c.Window == nil:
		return nil, c.source.invalid("sliding_window is null, and this family needs one")
	}
	c.Activation = c.HiddenActivation
	m, err := c.stack()
	if err != nil {
		return nil, err
	}
	if err := c.applyWindows(m, c.windows, slides); err != nil {
		return nil, err
	}
	m.EmbeddingScale = float32(math.Sqrt(float64(c.Hidden)))
	for i := range m.Layers {
		l := &m.Layers[i]
		l.AfterMixerNorm = c.layerNorm(i, "post_attention_layernorm")
		l.FeedForwardNorm = c.layerNorm(i, "pre_feedforward_layernorm")
		l.AfterFeedForwardNorm = c.layerNorm(i, "post_feedforward_layernorm")
		if l.Attention.Window != 0 {
			l.Attention.Rope = 1
		}
	}
	if c.LogitCap == nil {
		return m, nil
	}
	m.LogitCap = *c.LogitCap
	return m, c.source.checkPositive("final_logit_softcapping", m.LogitCap)
}

func gemma3(s *source) (*Model, error) {
	c := struct {
		gemmaConfig
		QueryScalar float64 `json:"query_pre_attn_scalar"`
		// Pattern is the distance between layers of full attention.
		Pattern       int  `json:"sliding_window_pattern"`
		Bidirectional bool `json:"use_bidirectional_attention"`
		// Older files have these in place of rope_parameters.
		GlobalTheta   float64         `json:"rope_theta"`
		GlobalScaling json.RawMessage `json:"rope_scaling"`
		LocalTheta    float64         `json:"rope_local_base_freq"`
	}{gemmaConfig: gemmaDefaults("gemma3_text"), QueryScalar: 256, Pattern: 6, GlobalTheta: 1e6, LocalTheta: 1e4}
	c.normOffset = 1
	switch err := cmp.Or(c.decode(s, &c), s.checkSize("sliding_window_pattern", c.Pattern, maxLayers)); {
	case err != nil:
		return nil, err
	case c.Bidirectional:
		return nil, s.unsupported("use_bidirectional_attention is not supported")
	case c.QueryScalar < 1 || c.QueryScalar > maxWidth:
		return nil, s.invalid("query_pre_attn_scalar is %g, and must be from 1 to %d", c.QueryScalar, maxWidth)
	}
	m, err := c.describe(func(layer int) bool { return (layer+1)%c.Pattern != 0 })
	if err != nil {
		return nil, err
	}
	m.biasAttention(c.AttentionBias, c.AttentionBias)
	c.normalizeHeads(m)
	for _, l := range m.Layers {
		l.Attention.Scale = float32(1 / math.Sqrt(c.QueryScalar))
	}
	return m, cmp.Or(
		c.addGemmaRope(m, *c.HeadSize, hf.Rope{Theta: c.GlobalTheta}, c.Ropes.Global, c.GlobalScaling),
		c.addGemmaRope(m, *c.HeadSize, hf.Rope{Theta: c.LocalTheta}, c.Ropes.Local))
}

func (c *gemmaConfig) addGemmaRope(m *Model, headSize int, defaults hf.Rope, objects ...json.RawMessage) error {
	defaults.Truncate = true
	r, err := c.source.DecodeRope(defaults, objects...)
	if err != nil {
		return err
	}
	if r.Type != "proportional" && cmp.Or(r.PartialFactor, 1) != 1 {
		return c.source.unsupported("partial_rotary_factor is %g, and in this family only a proportional rope takes one", r.PartialFactor)
	}
	return c.addRope(m, r, headSize)
}
