package arch

import (
	"cmp"
	"encoding/json"
	"math"

	"github.com/tacho/tacho/plugins/internal/hf"
)

type gemma3Config struct {
	config
	windows
	HiddenActivation string  `json:"hidden_activation"`
	AttentionBias    bool    `json:"attention_bias"`
	QueryScalar      float64 `json:"query_pre_attn_scalar"`
	// Pattern is the distance between layers of full attention.
	Pattern int `json:"sliding_window_pattern"`

	// Layers that slide have a rope of their own. Newer files have only Ropes.
	GlobalTheta   float64         `json:"rope_theta"`
	GlobalScaling json.RawMessage `json:"rope_scaling"`
	LocalTheta    float64         `json:"rope_local_base_freq"`
	Ropes         struct {
		Global json.RawMessage `json:"full_attention"`
		Local  json.RawMessage `json:"sliding_attention"`
	} `json:"rope_parameters"`

	AttentionCap  *float64 `json:"attn_logit_softcapping"`
	LogitCap      *float64 `json:"final_logit_softcapping"`
	Bidirectional bool     `json:"use_bidirectional_attention"`
}

func gemma3(f *hf.Folder) (*Model, error) { return gemma3Text(f, "") }

// gemma3Multimodal describes the language model alone.
func gemma3Multimodal(f *hf.Folder) (*Model, error) {
	text, err := f.TextPart()
	if err != nil {
		return nil, err
	}
	return gemma3Text(text, "language_model.")
}

func gemma3Text(f *hf.Folder, prefix string) (*Model, error) {
	c := gemma3Config{
		config: config{
			Vocab: 262208, Hidden: 2304, Intermediate: 9216, Layers: 26, Heads: 8, KVHeads: new(4), HeadSize: new(256),
			Context: 131072, NormEpsilon: 1e-6, Tied: true, prefix: prefix,
		},
		windows:          windows{Window: new(4096)},
		HiddenActivation: "gelu_pytorch_tanh", QueryScalar: 256, Pattern: 6, GlobalTheta: 1e6, LocalTheta: 1e4,
	}
	if err := cmp.Or(f.DecodeConfig(&c), c.refuse(f)); err != nil {
		return nil, err
	}
	c.Activation = c.HiddenActivation
	m, err := c.stack(f)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.apply(f, m, func(layer int) bool { return (layer+1)%c.Pattern != 0 }), c.addRopes(f, m)); err != nil {
		return nil, err
	}
	m.EmbeddingScale = float32(math.Sqrt(float64(c.Hidden)))
	m.AttentionScale = float32(1 / math.Sqrt(c.QueryScalar))
	m.NormOffset = 1
	m.biasAttention(c.AttentionBias)
	c.normalizeHeads(m)
	for i := range m.Layers {
		l := &m.Layers[i]
		l.AfterAttentionNorm = c.name(i, "post_attention_layernorm.weight")
		l.FeedForwardNorm = c.name(i, "pre_feedforward_layernorm.weight")
		l.AfterFeedForwardNorm = c.name(i, "post_feedforward_layernorm.weight")
		if l.Window != 0 {
			l.Rope = 1
		}
	}
	return m, nil
}

func (c *gemma3Config) refuse(f *hf.Folder) error {
	switch {
	case c.AttentionCap != nil:
		return unsupported(f, "attn_logit_softcapping is not supported")
	case c.LogitCap != nil:
		return unsupported(f, "final_logit_softcapping is not supported")
	case c.Bidirectional:
		return unsupported(f, "use_bidirectional_attention is not supported")
	case c.Window == nil:
		return invalid(f, "sliding_window is null, and this family needs one")
	case c.QueryScalar < 1 || c.QueryScalar > maxWidth:
		return invalid(f, "query_pre_attn_scalar is %g, and must be from 1 to %d", c.QueryScalar, maxWidth)
	}
	return checkSize(f, "sliding_window_pattern", c.Pattern, maxLayers)
}

// addRopes adds the global rope, and then the local one.
func (c *gemma3Config) addRopes(f *hf.Folder, m *Model) error {
	global, err := f.DecodeRope(hf.Rope{Theta: c.GlobalTheta}, c.Ropes.Global, c.GlobalScaling)
	if err != nil {
		return err
	}
	local, err := f.DecodeRope(hf.Rope{Theta: c.LocalTheta}, c.Ropes.Local)
	if err != nil {
		return err
	}
	return cmp.Or(c.addRope(f, m, global), c.addRope(f, m, local))
}
