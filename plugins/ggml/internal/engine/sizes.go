package engine

import (
	"cmp"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/sdk"
)

const (
	maxDefaultContext = 32768
	defaultParallel   = 4
	leastContext      = 512
)

// sizes are a model's limits with the defaults filled in.
type sizes struct{ context, parallel, kvTokens int }

func wantedSizes(spec sdk.ModelSpec, header checkpoint.Header) sizes {
	s := sizes{context: spec.Context, parallel: cmp.Or(spec.Parallel, defaultParallel)}
	if s.context == 0 {
		s.context = min(cmp.Or(header.TrainedContext, maxDefaultContext), cmp.Or(spec.KVTokens, maxDefaultContext), maxDefaultContext)
	}
	s.kvTokens = cmp.Or(spec.KVTokens, s.context*s.parallel)
	return s
}

// fit shrinks the sizes that the operator left open, so that the KV cache takes at most half of the memory
// that the weights leave free. A size that was set may take all of it.
func (s sizes) fit(spec sdk.ModelSpec, bytesPerToken, free int64) (sizes, error) {
	if bytesPerToken == 0 {
		return s, nil
	}
	room := int(max(free, 0) / bytesPerToken)
	if spec.KVTokens == 0 {
		s.kvTokens = min(s.kvTokens, max(room/2, cmp.Or(spec.Context, leastContext)))
		s.context = min(s.context, s.kvTokens)
	}
	if s.kvTokens > room {
		return s, sdk.Errorf(sdk.Invalid,
			"a KV cache of %d tokens needs %d MB, and %d MB are free beside the weights: lower context or kv_tokens",
			s.kvTokens, int64(s.kvTokens)*bytesPerToken>>20, max(free, 0)>>20)
	}
	return s, nil
}

// sequences leaves room for idle ones, which are the prefix cache. They cost memory only in a recurrent model.
func (s sizes) sequences(recurrent bool) int {
	if recurrent {
		return s.parallel + 8
	}
	return s.parallel + 64
}
