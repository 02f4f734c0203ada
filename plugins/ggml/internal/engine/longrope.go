package engine

import (
	"math"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
)

// keyOverride is llama_model_kv_override, for an integer.
type keyOverride struct {
	_     int32 // the type
	key   [128]byte
	value int64
	_     [120]byte
}

// keepsShortFactors reports a longrope whose requests all fit its original context. With YaRN, that context has another meaning.
func (o options) keepsShortFactors(h checkpoint.Header, context int) bool {
	return context <= h.OriginalContext && o.Scaling != "yarn"
}

// withShortFactors hides a longrope's original context. libllama takes the long factors once its whole cache is
// larger than that, however short each request is.
func withShortFactors(arch string) []keyOverride {
	list := []keyOverride{{value: math.MaxInt32}, {}} // The empty one ends it.
	copy(list[0].key[:len(list[0].key)-1], arch+".rope.scaling.original_context_length")
	return list
}
