package engine

import (
	"slices"
	"time"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/gpuread"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// ReadTime implements [sched.Metered].
func (m *model) ReadTime(spans []sched.Span) time.Duration {
	rows, lengths, cells := 0, make([]int, len(spans)), make([][]*int, len(spans))
	for i, span := range spans {
		cells[i] = m.cellCounts.Cells(span.Seq)
		rows, lengths[i] = rows+len(span.Tokens), len(cells[i])-bandwidth.Shared(cells[i], cells[:i])
	}
	return m.meter.Time(rows, lengths)
}

// speeds holds memory bandwidths in bytes a second, or 0 where unknown. gpus is in the placement's order.
type speeds struct {
	cpu  int64
	gpus []int64
}

// speeds returns the bandwidth of each device in use. It may have to measure them, which borrows the memory that the
// model is about to take.
func (p *prepared) speeds(at placement, dir string, ram int64) (s speeds) {
	if at.onCPU() {
		s.cpu = bandwidth.CPU().After(func() { p.target.vocab() }).Speed(dir, ram)
	}
	for i, device := range at.gpus {
		s.gpus = append(s.gpus, gpuMemory(device).Speed(dir, at.vram[i]))
	}
	return s
}

func gpuMemory(device llama.GGMLBackendDevice) bandwidth.Device {
	free, total := gpus{device}.VRAM()
	return bandwidth.GPU(gpus{device}.String(), free, total, func(buffer int64) (int64, error) {
		speed, err := gpuread.Speed(device, buffer)
		if err != nil {
			return 0, withLibraryLog(err)
		}
		return speed, nil
	})
}

// meter totals the bytes that a step reads from each part of the model, at the bandwidth of that part's device.
func (p *prepared) meter(at placement, s speeds) (meter bandwidth.Meter) {
	if at.expertCache > 0 && at.onCPU() {
		return meter // Nothing tells which experts came from the cache.
	}
	h, c := p.target.Header, offload.Context{KBits: p.options.keys().bits, VBits: p.options.values().bits}
	matched := p.options.matches(h)
	byLayer := slices.Repeat([]int64{s.cpu}, len(h.Sizes.Layers)+1-at.offloaded())
	for i, n := range at.layers {
		byLayer = append(byLayer, slices.Repeat(s.gpus[i:i+1], n)...)
	}
	c.Meter(&meter, h.Without(slices.Concat(matched...)), func(layer int, experts bool) int64 {
		if experts && layer < at.cpuExperts {
			return s.cpu
		}
		return byLayer[layer]
	})
	for i, each := range p.options.overrides {
		speed := s.cpu
		if device := each.among(at.gpus); device >= 0 {
			speed = s.gpus[device]
		}
		c.Meter(&meter, h.Only(matched[i]), func(int, bool) int64 { return speed })
	}
	return meter
}
