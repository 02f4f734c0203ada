package convert

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// SecondTypeKey follows the architecture's name, and holds [Encoder.SecondType].
//
// A reranker learned to see its document as tokens of type 1, but libllama adds type 0's embedding to every
// token. So its file has each token twice, the second time with the difference between the types added.
// Programs that do not know the key never use those.
const SecondTypeKey = "tacho.second_type_offset"

// typedTensor streams the token embeddings as they are, and then again for the second type.
func (m mapping) typedTensor(ctx context.Context, weights *hf.Weights) gguf.Tensor {
	words, types := weights.Tensors[m.sources[0].name], weights.Tensors[m.tokenTypes]
	plain, tokens, width := m.tensor(ctx, weights), m.shape[0], m.shape[1]
	data := func(w io.Writer) error {
		if err := plain.Data(w); err != nil {
			return err
		}
		both, row, out := make([]float32, 2*width), make([]float32, width), make([]byte, 2*width)
		if err := floatReader(types)(both); err != nil {
			return err
		}
		next := floatReader(words)
		for range tokens {
			if err := next(row); err != nil {
				return err
			}
			for i, x := range row {
				half := float16.Fromfloat32(x + both[width+i] - both[i])
				if !half.IsFinite() {
					return notFinite(m.sources[0].name, words, gguf.TensorTypeF16)
				}
				binary.LittleEndian.PutUint16(out[2*i:], half.Bits())
			}
			if _, err := w.Write(out); err != nil {
				return err
			}
		}
		return nil
	}
	return gguf.Tensor{Name: m.target, Type: plain.Type, Shape: []int{2 * tokens, width}, Data: data}
}

// floatReader returns a function that reads a tensor's elements in order, a slice at a time.
func floatReader(t hf.Tensor) func([]float32) error {
	from, r := hf.Floats[t.DType], bufio.NewReader(io.NewSectionReader(t.Data, 0, t.Data.Size()))
	return func(values []float32) error {
		raw := make([]byte, len(values)*from.Bytes)
		if _, err := io.ReadFull(r, raw); err != nil {
			return hf.FileError(t.Path, err)
		}
		for i := range values {
			values[i] = from.Decode(raw[i*from.Bytes:])
		}
		return nil
	}
}
