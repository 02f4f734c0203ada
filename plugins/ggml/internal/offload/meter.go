package offload

import (
	"cmp"

	"github.com/tacho/tacho/plugins/internal/bandwidth"
)

// Meter adds the bytes that a step reads from a model. It omits the embeddings, of which a step reads only single rows.
// speed gives the bandwidth of the device that holds a layer, or its routed experts. The layer after the last block is
// the output.
func (c Context) Meter(meter *bandwidth.Meter, m Model, speed func(layer int, experts bool) int64) {
	meter.AddWeights(speed(len(m.Layers), false), m.Output)
	for i, l := range m.Layers {
		meter.AddWeights(speed(i, false), l.Weights)
		meter.AddExperts(speed(i, true), l.Experts, m.Experts, m.ActiveExperts)
		meter.AddState(speed(i, false), l.State)
		for _, cache := range l.Caches {
			meter.AddCache(speed(i, false), c.cellBytes(cache)/float64(cmp.Or(cache.Ratio, 1)), cache.Window)
		}
	}
}
