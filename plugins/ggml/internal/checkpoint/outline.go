package checkpoint

import (
	"math"
	"reflect"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

// outline is the metadata and tensor sizes from which a model's memory is derived, for a GGUF file or a planned conversion.
type outline struct {
	meta gguf.Metadata
	// tensorBytes has each tensor's size, by name.
	tensorBytes map[string]int64
}

// count returns an integer of any width, or 0 if it is absent or negative.
func (o *outline) count(key string) int { return max(o.integer(key).Or(0), 0) }

func (o *outline) integer(key string) sdk.Opt[int] { return integerOf(reflect.ValueOf(o.meta[key])) }

func integerOf(v reflect.Value) sdk.Opt[int] {
	switch {
	case v.CanUint():
		return sdk.Some(int(min(v.Uint(), math.MaxInt32)))
	case v.CanInt():
		return sdk.Some(int(min(v.Int(), math.MaxInt32)))
	}
	return sdk.Opt[int]{}
}

// list returns the first maxLayers elements of a key that holds integers or booleans.
func (o *outline) list(key string) (values []int) {
	list := reflect.ValueOf(o.meta[key])
	if list.Kind() != reflect.Slice {
		return nil
	}
	for i := range min(list.Len(), maxLayers) {
		v := list.Index(i)
		n, ok := integerOf(v).Get()
		switch {
		case v.Kind() == reflect.Bool && v.Bool():
			n = 1
		case v.Kind() != reflect.Bool && !ok:
			return nil
		}
		values = append(values, n)
	}
	return values
}

// perLayer reads a key that holds either one integer for all layers or one for each.
func (o *outline) perLayer(key string, layers int) []sdk.Opt[int] {
	values, list := make([]sdk.Opt[int], layers), o.list(key)
	for i := range values {
		if values[i] = o.integer(key); i < len(list) {
			values[i] = sdk.Some(list[i])
		}
	}
	return values
}
