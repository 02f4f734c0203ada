package cuda

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// Memory is an open card's.
func Memory(device *driver.Device) bandwidth.Device {
	free, total, _ := device.Memory() // With none free, nothing is measured.
	return bandwidth.GPU(device.Name, free, total, func(buffer int64) (int64, error) { return copyBandwidth(device, int(buffer)) })
}

// copyBandwidth counts the bytes that copies between the halves of a buffer read and write in a second.
func copyBandwidth(device *driver.Device, bytes int) (speed int64, err error) {
	// With several in a pass, waiting for it adds little.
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

// Meter gives the model the speeds of its cards, by ordinal, and of the CPU. 0 is unknown. It returns the bandwidth.
func (m *Model) Meter(s *Survey, p Placement, cards map[int]int64, cpu int64) sdk.Opt[int64] {
	return m.SetMeter(func(l model.Linear) int64 { return int64(s.bytes([]model.Linear{l})) }, func(layer int, experts bool) int64 {
		if experts && slices.Contains(p.OnCPU, layer) {
			return cpu
		}
		return cards[p.Shares[slices.IndexFunc(p.Shares, func(share Share) bool { return share.has(layer) })].Ordinal]
	})
}
