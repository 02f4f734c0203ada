package kernel

import (
	"cmp"
	"math"
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// An MXFP4 block's codes are four words of eight, and its scale is one more byte.
const (
	mxfp4Words = 4
	mxfp4Bytes = 4*mxfp4Words + 1
)

// packMXFP4 stores each block of a panel as its words of codes, interleaved across the columns, followed by the
// columns' scales. The kernels widen them to floats, so a product equals that of the same weights in BF16.
func (m *Matrix) packMXFP4(stored checkpoint.Matrix) error {
	blocks, panel := m.In/hf.MXFP4Block, m.set.panel
	codes, scales := make([]uint32, panel*blocks*mxfp4Words), make([]byte, panel*blocks)
	for first := 0; first < m.Out; first += panel {
		count := min(panel, m.Out-first)
		if err := cmp.Or(
			readAt(stored.MXFP4.Codes, team.View[byte](codes[:count*blocks*mxfp4Words]), first*m.In/2),
			readAt(stored.MXFP4.Scales, scales[:count*blocks], first*blocks),
		); err != nil {
			return err
		}
		for block := range blocks {
			dst := m.data[m.offset(block*hf.MXFP4Block, first):]
			for lane := range count {
				scatter(team.View[uint32](dst)[lane:], codes[(lane*blocks+block)*mxfp4Words:][:mxfp4Words], panel)
				dst[4*mxfp4Words*panel+lane] = scales[lane*blocks+block]
			}
		}
	}
	return nil
}

func expandMXFP4Portably(dst, weights *byte, steps int) {
	levels := [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
	stored := unsafe.Slice(weights, steps/hf.MXFP4Block*mxfp4Bytes*portablePanel)
	floats := team.View[[portablePanel]float32](unsafe.Slice(dst, 4*steps*portablePanel))
	for step := range floats {
		block, i := stored[step/hf.MXFP4Block*mxfp4Bytes*portablePanel:], step%hf.MXFP4Block
		for lane, codes := range team.View[uint32](block)[i/8*portablePanel:][:portablePanel] {
			floats[step][lane] = levels[codes>>(i%8*4)&15] * math.Float32frombits(uint32(block[4*mxfp4Words*portablePanel+lane])<<23)
		}
	}
}
