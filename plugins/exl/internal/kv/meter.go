package kv

import (
	"time"

	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// SetMeter totals the bytes that a step reads, and returns the model's effective bandwidth. bytes gives a matrix's size
// on its device. speed gives the bandwidth of the device that holds a layer, or its routed experts. Norms and embedding
// rows are too small to count.
func (c *Cache) SetMeter(bytes func(model.Linear) int64, speed func(layer int, experts bool) int64) sdk.Opt[int64] {
	m, meter := c.plan.Model, bandwidth.Meter{}
	sum := func(linears ...model.Linear) (total int64) {
		for _, l := range linears {
			total += bytes(l)
		}
		return total
	}
	if meter.AddWeights(speed(len(m.Layers)-1, false), bytes(m.Head)); m.PerLayer != nil {
		meter.AddWeights(speed(0, false), bytes(m.PerLayer.Projection))
	}
	for i, l := range m.Layers {
		var experts int64
		if l.MoE != nil {
			for _, e := range l.MoE.Experts {
				experts += sum(e.Gate, e.Up, e.Down)
			}
			meter.AddExperts(speed(i, true), experts, len(l.MoE.Experts), l.MoE.Active)
		}
		own := speed(i, false)
		if meter.AddWeights(own, sum(l.Linears()...)-experts); l.DeltaNet != nil {
			meter.AddState(own, int64(c.plan.StateBytes(l.DeltaNet)))
		} else if l.Attention.HasOwnKV() {
			meter.AddCache(own, float64(c.plan.TokenBytes(l.Attention)), l.Attention.Window)
		}
	}
	c.meter = meter
	return meter.Bandwidth()
}

// ReadTime implements [sched.Metered].
func (c *Cache) ReadTime(spans []sched.Span) time.Duration {
	rows, lengths, pages := 0, make([]int, len(spans)), make([][]int, len(spans))
	for i, span := range spans {
		pages[i] = c.Pages(Full, span.Seq)
		shared := bandwidth.Shared(pages[i], pages[:i]) * c.plan.PageTokens
		rows, lengths[i] = rows+len(span.Tokens), max(c.Len(span.Seq)-shared, 0)
	}
	return c.meter.Time(rows, lengths)
}
