// Package engine is the ggml engine: libllama, in process. A model that generates text runs under the shared
// scheduler, and one that embeds or reranks as an encoder.
package engine

import (
	"context"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Plugin describes the engine.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Name: "ggml", Version: "0.1.0",
		Options: optionSchema, Params: sched.Params,
		Abilities: sdk.Abilities{
			Constraints: true, Images: true, TokenPrompts: true, Logprobs: true, LogitBias: true, IgnoreEOS: true, Draft: true,
			Tokenizer: true, Scorer: true, Stats: true, Embedder: true, Reranker: true,
		},
		Inspect: inspectAny, Open: openAny,
	}
}

func inspectAny(ctx context.Context, spec sdk.ModelSpec) (sdk.Info, error) {
	header, err := checkpoint.Inspect(spec.Source)
	switch {
	case err != nil:
		return sdk.Info{}, err
	case header.Encoder.Pooling != 0:
		return describeEncoder(spec, header)
	}
	return inspect(ctx, spec)
}

func openAny(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	header, err := checkpoint.Inspect(r.Model.Source)
	switch {
	case err != nil:
		return nil, err
	case header.Encoder.Pooling != 0:
		return native.UnlessLost(func() (sdk.Backend, error) { return openEncoder(ctx, r) })
	}
	return native.UnlessLost(func() (sdk.Backend, error) { return open(ctx, r) })
}
