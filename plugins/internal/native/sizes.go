package native

import (
	"cmp"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

const (
	maxDefaultContext = 32768
	defaultParallel   = 4
	leastContext      = 512
)

// Sizes are a model's limits with the defaults filled in.
type Sizes struct{ Context, Parallel, KVTokens int }

// WantedSizes fills in the defaults, whatever the memory. trainedContext is 0 if the model does not tell.
func WantedSizes(spec sdk.ModelSpec, trainedContext int) Sizes {
	s := Sizes{Context: spec.Context, Parallel: cmp.Or(spec.Parallel, defaultParallel)}
	if s.Context == 0 {
		s.Context = min(cmp.Or(trainedContext, maxDefaultContext), cmp.Or(spec.KVTokens, spec.MaxKVTokens, maxDefaultContext), maxDefaultContext)
	}
	s.KVTokens = KVTokens(spec, s.Context*s.Parallel)
	return s
}

// KVTokens is the operator's size of the KV cache, or else as much of the wanted one as the server allows.
func KVTokens(spec sdk.ModelSpec, wanted int) int {
	return cmp.Or(spec.KVTokens, min(wanted, cmp.Or(spec.MaxKVTokens, wanted)))
}

// Fit shrinks the sizes that the operator left open, so that the KV cache takes at most half of the memory
// that the weights leave free. A size that was set may take all of it.
func (s Sizes) Fit(spec sdk.ModelSpec, bytesPerToken, free int64) (Sizes, error) {
	if bytesPerToken == 0 {
		return s, nil
	}
	room := int(max(free, 0) / bytesPerToken)
	if spec.KVTokens == 0 {
		s.KVTokens = min(s.KVTokens, max(room/2, cmp.Or(spec.Context, leastContext)))
		s.Context = min(s.Context, s.KVTokens)
	}
	if s.KVTokens > room {
		return s, sdk.Errorf(sdk.Invalid,
			"a KV cache of %d tokens needs %d MB, and %d MB are free beside the weights: lower context or kv_tokens",
			s.KVTokens, int64(s.KVTokens)*bytesPerToken>>20, max(free, 0)>>20)
	}
	return s, nil
}

// Sequences leaves room for idle ones, which are the prefix cache. They cost memory only in a recurrent model.
func (s Sizes) Sequences(recurrent bool) int {
	if recurrent {
		return s.Parallel + 8
	}
	return s.Parallel + 64
}

// WarnIfUntrained logs a context that is longer than the model knows.
func (s Sizes) WarnIfUntrained(trained int) {
	if s.Context > trained {
		hclog.Default().Warn("context is longer than the model was trained for", "context", s.Context, "trained", trained)
	}
}
