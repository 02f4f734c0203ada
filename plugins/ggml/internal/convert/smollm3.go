package convert

import (
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// noRopeInterval is built into libllama's smollm3: every fourth layer has no rope.
const noRopeInterval = 4

func planSmolLM3(f *hf.Folder) (*Plan, error) {
	c := struct {
		llamaConfig
		// UsesRope has 0 for a layer without, despite the key's name.
		UsesRope       []int `json:"no_rope_layers"`
		NoRopeInterval int   `json:"no_rope_layer_interval"`
		Windowed       bool  `json:"use_sliding_window"`
	}{llamaConfig: defaultLlama, NoRopeInterval: noRopeInterval}
	c.Context, c.Tied = 32768, true // transformers' defaults
	if err := f.DecodeConfig(&c); err != nil {
		return nil, err
	}
	rope, err := f.Rope(hf.Rope{})
	if err != nil {
		return nil, err
	}
	usual := c.UsesRope != nil || c.NoRopeInterval == noRopeInterval
	for i, uses := range c.UsesRope {
		usual = usual && (uses == 0) == ((i+1)%noRopeInterval == 0)
	}
	refuse := func(what string) (*Plan, error) {
		return nil, hf.Unsupported(f.Path(hf.ConfigFile), "cannot convert a SmolLM3 %s, which llama.cpp does not run", what)
	}
	switch {
	case !usual:
		return refuse("whose no_rope_layers are not every fourth")
	case c.Windowed:
		return refuse("with use_sliding_window")
	case c.AttentionBias || c.MLPBias:
		return refuse("with attention_bias or mlp_bias")
	case rope.Type == "llama3":
		return refuse("with llama3 rope scaling")
	}
	return c.plan(f, "smollm3")
}
