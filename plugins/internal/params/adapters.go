package params

import (
	"math"

	"github.com/tacho/tacho/sdk"
)

// maxScale is far above any useful scale. A much larger one would overflow the KV cache, which other requests attend over.
const maxScale = 10

// adapterScales gives each of the model's adapters its scale, so that requests which mean the same are equal.
func adapterScales(chosen []sdk.Adapter, adapters int) ([]float32, error) {
	scales := make([]float32, adapters)
	for _, a := range chosen {
		if a.ID < 0 || a.ID >= adapters {
			return nil, invalidParam("lora", "this model has no adapter %d", a.ID)
		}
		if scales[a.ID] += float32(a.Scale); !(math.Abs(float64(scales[a.ID])) <= maxScale) {
			return nil, invalidParam("lora", "an adapter's scale must be from -%d to %[1]d", maxScale)
		}
	}
	return scales, nil
}
