package native

import (
	"cmp"
	"sort"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

const (
	maxDefaultContext = 32768
	defaultParallel   = 4
	minContext        = 512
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

// KVTokens is the size of the KV cache: the operator's if it is set, and otherwise wanted, capped by the server's
// limit.
func KVTokens(spec sdk.ModelSpec, wanted int) int {
	return cmp.Or(spec.KVTokens, min(wanted, cmp.Or(spec.MaxKVTokens, wanted)))
}

// Fit shrinks the sizes that the operator did not set, so that the KV cache takes at most half of free, the memory left
// beside the weights. A size that was set may take all of it.
func (s Sizes) Fit(spec sdk.ModelSpec, cacheBytes func(kvTokens int) int64, free int64) (Sizes, error) {
	if spec.KVTokens == 0 {
		least := cmp.Or(spec.Context, minContext)
		// Memory that does not depend on the cache's size, such as a recurrent state, cannot shrink.
		limit := max(free/2, cacheBytes(least))
		room := sort.Search(s.KVTokens, func(tokens int) bool { return cacheBytes(tokens+1) > limit })
		s.KVTokens = min(s.KVTokens, max(room, least))
		s.Context = min(s.Context, s.KVTokens)
	}
	if needed := cacheBytes(s.KVTokens); needed > max(free, 0) {
		return s, sdk.Errorf(sdk.Invalid,
			"a KV cache of %d tokens needs %d MB, and %d MB are free beside the weights: lower context, kv_tokens or parallel",
			s.KVTokens, needed>>20, max(free, 0)>>20)
	}
	return s, nil
}

// Sequences is the number of sequences to give the model. Those beyond Parallel stay idle, as the prefix cache.
func (s Sizes) Sequences() int { return s.Parallel + 64 }

// WarnIfUntrained logs a warning if the context is longer than the model was trained for.
func (s Sizes) WarnIfUntrained(trained int) {
	if s.Context > trained {
		hclog.Default().Warn("context is longer than the model was trained for", "context", s.Context, "trained", trained)
	}
}

// HeadTakesTooMuchContext reports whether a draft head would cost more than a quarter of the context. Such a head is left out
// unless the operator asked for it.
func HeadTakesTooMuchContext(contextWith, contextWithout int) bool {
	return 4*contextWith < 3*contextWithout
}
