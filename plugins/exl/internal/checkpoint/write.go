package checkpoint

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Writer extends [hf.Writer] with EXL3 modules.
type Writer struct{ hf.Writer }

// AddQuantized adds a module's tensors. Its bias may be nil, and is padded here.
func (w *Writer) AddQuantized(name string, l exl3.Layer, trellis []byte, bias []float32) error {
	shape := []int{len(l.U) / exl3.Side, len(l.V) / exl3.Side, l.Rate.TileBytes() / 2}
	_ = w.Add(name+".trellis", "I16", shape, bytes.NewReader(trellis))
	_ = w.AddFloats(name+".suh", "F16", []int{len(l.U)}, l.U)
	_ = w.AddFloats(name+".svh", "F16", []int{len(l.V)}, l.V)
	if l.Codebook != exl3.ThreeInst {
		marker := binary.LittleEndian.AppendUint32(nil, l.Codebook.Multiplier())
		_ = w.Add(name+"."+l.Codebook.String(), "I32", nil, bytes.NewReader(marker))
	}
	if bias != nil {
		_ = w.AddFloats(name+".bias", "F16", []int{len(l.V)}, slices.Concat(bias, make([]float32, len(l.V)-len(bias))))
	}
	return w.Err()
}
