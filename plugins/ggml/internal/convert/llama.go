package convert

import (
	"cmp"
	"fmt"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

type llamaConfig struct {
	Vocab         int     `json:"vocab_size"`
	Context       int     `json:"max_position_embeddings"`
	SlidingWindow int     `json:"sliding_window"`
	Layers        int     `json:"num_hidden_layers"`
	Width         int     `json:"hidden_size"`
	FeedForward   int     `json:"intermediate_size"`
	Heads         int     `json:"num_attention_heads"`
	KVHeads       int     `json:"num_key_value_heads"`
	HeadDim       int     `json:"head_dim"`
	Epsilon       float32 `json:"rms_norm_eps"`
	Activation    string  `json:"hidden_act"`
	Tied          bool    `json:"tie_word_embeddings"`
	AttentionBias bool    `json:"attention_bias"`
	MLPBias       bool    `json:"mlp_bias"`

	// sharedMLP is the layout of Granite 4, which stacks the gate and up matrices in one tensor.
	sharedMLP bool
}

// defaultLlama holds what transformers takes for absent keys.
var defaultLlama = llamaConfig{Context: 2048, Epsilon: 1e-6, Activation: "silu"}

func planLlama(f *hf.Folder) (*Plan, error) {
	c := defaultLlama
	if err := f.DecodeConfig(&c); err != nil {
		return nil, err
	}
	if f.Architecture == "MistralForCausalLM" && c.SlidingWindow > 0 {
		// libllama's llama has no sliding window, so it agrees with the original only inside one.
		c.Context = min(c.Context, c.SlidingWindow)
	}
	return c.plan(f, "llama")
}

// plan serves every GGUF architecture that has Llama's keys and tensors.
func (c llamaConfig) plan(f *hf.Folder, arch string) (*Plan, error) {
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadDim = cmp.Or(c.HeadDim, c.Width/max(c.Heads, 1))
	if err := c.check(f.Path(hf.ConfigFile)); err != nil {
		return nil, err
	}

	p := &Plan{
		Arch:            arch,
		Context:         c.Context,
		VocabSize:       c.Vocab,
		KVBytesPerToken: int64(c.Layers) * int64(c.KVHeads*c.HeadDim) * 2 * 2,
		HeadParameters:  int64(c.Vocab) * int64(c.Width),
		folder:          f,
		mappings:        c.mappings(),
		meta: gguf.Metadata{
			"vocab_size":                       uint32(c.Vocab),
			"context_length":                   uint32(c.Context),
			"block_count":                      uint32(c.Layers),
			"embedding_length":                 uint32(c.Width),
			"feed_forward_length":              uint32(c.FeedForward),
			"attention.head_count":             uint32(c.Heads),
			"attention.head_count_kv":          uint32(c.KVHeads),
			"attention.key_length":             uint32(c.HeadDim),
			"attention.value_length":           uint32(c.HeadDim),
			"attention.layer_norm_rms_epsilon": c.Epsilon,
		},
	}
	if err := p.addRope(c.HeadDim); err != nil {
		return nil, err
	}
	return p, nil
}

// check bounds every size that is allocated by, and refuses what would abort libllama.
func (c llamaConfig) check(path string) error {
	if err := checkSizes(path, []size{
		{"vocab_size", c.Vocab, 1 << 21},
		{"max_position_embeddings", c.Context, 1 << 30},
		{"num_hidden_layers", c.Layers, 512},
		{"hidden_size", c.Width, 1 << 16},
		{"intermediate_size", c.FeedForward, 1 << 20},
		{"num_attention_heads", c.Heads, 1024},
		{"num_key_value_heads", c.KVHeads, c.Heads},
		{"head_dim", c.HeadDim, 1024},
	}); err != nil {
		return err
	}
	switch {
	case c.Heads%c.KVHeads != 0:
		return hf.Invalid(path, "num_attention_heads must be a multiple of num_key_value_heads")
	case c.HeadDim%2 != 0:
		return hf.Invalid(path, "head_dim must be even, not %d", c.HeadDim)
	case c.Epsilon < 0:
		return hf.Invalid(path, "rms_norm_eps must not be negative")
	case c.Activation != "silu":
		return hf.Unsupported(path, "hidden_act is %q, and only silu converts", c.Activation)
	}
	return nil
}

func (c llamaConfig) mappings() []mapping {
	list := []mapping{
		{source: "model.embed_tokens.weight", target: "token_embd.weight", shape: []int{c.Vocab, c.Width}},
		{source: "model.norm.weight", target: "output_norm.weight", shape: []int{c.Width}},
		{source: "lm_head.weight", target: "output.weight", shape: []int{c.Vocab, c.Width}, optional: c.Tied},
	}
	q, kv := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	for i := range c.Layers {
		add := func(source, target string, bias bool, rotaryHead int, shape ...int) {
			source, target = fmt.Sprintf("model.layers.%d.%s", i, source), fmt.Sprintf("blk.%d.%s", i, target)
			list = append(list, mapping{source: source + ".weight", target: target + ".weight", shape: shape, rotaryHead: rotaryHead})
			if bias {
				list = append(list, mapping{source: source + ".bias", target: target + ".bias", shape: shape[:1], rotaryHead: rotaryHead})
			}
		}
		add("input_layernorm", "attn_norm", false, 0, c.Width)
		add("self_attn.q_proj", "attn_q", c.AttentionBias, c.HeadDim, q, c.Width)
		add("self_attn.k_proj", "attn_k", c.AttentionBias, c.HeadDim, kv, c.Width)
		add("self_attn.v_proj", "attn_v", c.AttentionBias, 0, kv, c.Width)
		add("self_attn.o_proj", "attn_output", c.AttentionBias, 0, c.Width, q)
		add("post_attention_layernorm", "ffn_norm", false, 0, c.Width)
		if c.sharedMLP {
			for part, target := range []string{"ffn_gate", "ffn_up"} {
				add("shared_mlp.input_linear", target, false, 0, c.FeedForward, c.Width)
				list[len(list)-1].part, list[len(list)-1].parts = part, 2
			}
			add("shared_mlp.output_linear", "ffn_down", false, 0, c.Width, c.FeedForward)
			continue
		}
		add("mlp.gate_proj", "ffn_gate", c.MLPBias, 0, c.FeedForward, c.Width)
		add("mlp.up_proj", "ffn_up", c.MLPBias, 0, c.FeedForward, c.Width)
		add("mlp.down_proj", "ffn_down", c.MLPBias, 0, c.Width, c.FeedForward)
	}
	return list
}
