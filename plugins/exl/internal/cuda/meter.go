package cuda

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// Memory describes an open card's memory, for measuring its bandwidth.
func Memory(device *driver.Device) bandwidth.Device {
	free, total, _ := device.Memory() // On failure free is 0, and then nothing is measured.
	return bandwidth.GPU(device.Name, free, total, func(buffer int64) (int64, error) { return copyBandwidth(device, int(buffer)) })
}

// copyBandwidth measures bytes read plus bytes written per second, by copying one half of a buffer to the other.
func copyBandwidth(device *driver.Device, bytes int) (speed int64, err error) {
	// Several copies in each pass make the cost of synchronizing negligible.
	const copies = 4
	var at driver.Pointer
	if err = device.Do(func() { at = device.Zeros(bytes) }); err == nil {
		speed, err = bandwidth.Fastest(copies*int64(bytes), func() error {
			return device.Do(func() {
				for range copies {
					device.Copy(at.Plus(bytes/2), at, bytes/2)
				}
			})
		})
	}
	return speed, cmp.Or(err, device.Do(func() { device.Free(at) }))
}

// Meter sets the bandwidth of each card, by ordinal, and of the CPU, and returns the model's effective bandwidth. A
// speed of 0 is unknown.
func (m *Model) Meter(s *Inventory, p Placement, cards map[int]int64, cpu int64) sdk.Opt[int64] {
	return m.SetMeter(func(l model.Linear) int64 { return int64(s.bytes([]model.Linear{l})) }, func(layer int, experts bool) int64 {
		if experts && slices.Contains(p.OnCPU, layer) {
			return cpu
		}
		return cards[p.Stages[slices.IndexFunc(p.Stages, func(stage Stage) bool { return stage.has(layer) })].Ordinal]
	})
}
