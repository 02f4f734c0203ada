package checkpoint

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

var floatTypes = []string{"BF16", "F16", "F32"}

// IsFloat reports whether [DecodeFloats] takes that type.
func IsFloat(dtype string) bool { return slices.Contains(floatTypes, dtype) }

// DecodeFloats widens elements of type "BF16", "F16" or "F32".
func DecodeFloats(dtype string, data []byte) []float32 { return hf.Floats[dtype].DecodeAll(data) }
