package convert

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// graniteConfig is a Llama with four constant factors.
type graniteConfig struct {
	llamaConfig
	Attention float32 `json:"attention_multiplier"`
	Embedding float32 `json:"embedding_multiplier"`
	Residual  float32 `json:"residual_multiplier"`
	Logits    float32 `json:"logits_scaling"`
}

var defaultGranite = graniteConfig{llamaConfig: defaultLlama, Attention: 1, Embedding: 1, Residual: 1, Logits: 1}

func planGranite(f *hf.Folder) (*Plan, error) {
	c := defaultGranite
	if err := f.DecodeConfig(&c); err != nil {
		return nil, err
	}
	return c.plan(f)
}

// planGraniteHybrid takes those of Granite 4's models that are a plain Granite under other tensor names.
func planGraniteHybrid(f *hf.Folder) (*Plan, error) {
	c := struct {
		graniteConfig
		LayerTypes        []string `json:"layer_types"`
		Experts           int      `json:"num_local_experts"`
		SharedFeedForward int      `json:"shared_intermediate_size"`
		Positions         string   `json:"position_embedding_type"`
	}{graniteConfig: defaultGranite, Experts: 8, SharedFeedForward: 1024}
	if err := f.DecodeConfig(&c); err != nil {
		return nil, err
	}
	refuse := func(what string) (*Plan, error) {
		return nil, hf.Unsupported(f.Path(hf.ConfigFile), "cannot convert a Granite %s; use a GGUF file of this model", what)
	}
	recurrent := func(kind string) bool { return kind != "attention" && kind != "full_attention" }
	switch {
	case len(c.LayerTypes) == 0 || slices.ContainsFunc(c.LayerTypes, recurrent):
		return refuse("with Mamba layers (layer_types)")
	case c.Experts != 0:
		return refuse("with experts (num_local_experts)")
	case c.Positions != "rope":
		return refuse("without rope (position_embedding_type)")
	}
	c.FeedForward, c.sharedMLP = c.SharedFeedForward, true
	return c.plan(f)
}

func (c graniteConfig) plan(f *hf.Folder) (*Plan, error) {
	// libllama takes a factor of 0 to be absent.
	if min(c.Attention, c.Embedding, c.Residual, c.Logits) <= 0 {
		return nil, hf.Invalid(f.Path(hf.ConfigFile),
			"attention_multiplier, embedding_multiplier, residual_multiplier and logits_scaling must be positive")
	}
	p, err := c.llamaConfig.plan(f, "granite")
	if err != nil {
		return nil, err
	}
	p.meta["attention.scale"] = c.Attention
	p.meta["embedding_scale"] = c.Embedding
	p.meta["residual_scale"] = c.Residual
	p.meta["logit_scale"] = c.Logits
	return p, nil
}
