package convert

import (
	"context"
	"io"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// writeMXFP4 repacks a matrix without changing a weight. A block of ggml's is its scale, and then 16 bytes
// with weight i in the low half of byte i, and weight i + 16 in the high half.
func writeMXFP4(ctx context.Context, w io.Writer, name string, t hf.Tensor) error {
	const (
		half       = hf.MXFP4Block / 2
		notANumber = 0xFF
	)
	blocks := t.Shape[1] / hf.MXFP4Block
	codes, scales, out := make([]byte, blocks*half), make([]byte, blocks), make([]byte, 0, blocks*(1+half))
	for row := range int64(t.Shape[0]) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := t.MXFP4.Codes.ReadAt(codes, row*int64(len(codes))); err != nil {
			return hf.FileError(t.Path, err)
		}
		if _, err := t.MXFP4.Scales.ReadAt(scales, row*int64(blocks)); err != nil {
			return hf.FileError(t.Path, err)
		}
		out = out[:0]
		for block, scale := range scales {
			if scale == notANumber {
				return notFinite(name, t, gguf.TensorTypeMXFP4)
			}
			out = append(out, scale)
			pairs := codes[block*half:][:half]
			for i := range half / 2 {
				low, high := pairs[i], pairs[i+half/2]
				out = append(out, low&15|high<<4, low>>4|high&0xF0)
			}
		}
		if _, err := w.Write(out); err != nil {
			return err
		}
	}
	return nil
}
