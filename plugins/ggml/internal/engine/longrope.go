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

// keepsShortFactors reports whether a LongRoPE model should use its short factors, because the context is within the
// original one. With YaRN, the original context has another meaning.
func (o options) keepsShortFactors(h checkpoint.Header, context int) bool {
	return context <= h.OriginalContext && o.Scaling != "yarn"
}

// withShortFactors returns overrides that make a LongRoPE model's original context unlimited. Otherwise libllama uses
// the long factors whenever its whole KV cache is larger than that, however short each request is.
func withShortFactors(arch string) []keyOverride {
	list := []keyOverride{{value: math.MaxInt32}, {}} // An empty entry ends the list.
	copy(list[0].key[:len(list[0].key)-1], arch+".rope.scaling.original_context_length")
	return list
}
