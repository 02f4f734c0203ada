package engine

import (
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/params"
	"github.com/tacho/tacho/sdk"
)

// Plugin describes the engine.
func Plugin() sdk.Plugin {
	loader := &native.Loader{Check: prepare}
	return sdk.Plugin{
		Name: "ggml", Version: "0.1.0",
		Options: optionSchema, Params: params.Schema,
		Abilities: sdk.Abilities{
			FairShare:   true,
			Constraints: true, CallConstraints: true, Images: true, TokenPrompts: true, Logprobs: true, LogitBias: true, IgnoreEOS: true,
			Draft: true, Tokenizer: true, Scorer: true, Stats: true, Embedder: true, Reranker: true, CacheLimiter: true,
		},
		Inspect: inspect, Prepare: loader.Prepare, Open: loader.Open,
	}
}
