package convert

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// mapping says where a source tensor goes.
type mapping struct {
	source, target string
	shape          []int
	optional       bool
	// rotaryHead is the size of a head whose rows must be interleaved: transformers rotates element i
	// with i + size/2, and libllama rotates neighbours.
	rotaryHead int
	// part is the target's place in a source that stacks several parts of this shape.
	part, parts int
	// wide keeps a matrix in F32.
	wide bool
	// tokenTypes names BERT's table of them, for token embeddings that are written once for each of two types.
	tokenTypes string
}

func (m mapping) elements() int64 {
	n := int64(1)
	for _, dim := range m.shape {
		n *= int64(dim)
	}
	return n
}

func (m mapping) sourceShape() []int {
	return append([]int{m.shape[0] * max(m.parts, 1)}, m.shape[1:]...)
}

// match checks that the weights are the planned ones and no others: a tensor left out would
// silently give another model.
func (p *Plan) match(weights *hf.Weights) error {
	rest := maps.Clone(weights.Tensors)
	for _, m := range p.mappings {
		t, ok := weights.Tensors[m.source]
		delete(rest, m.source)
		switch {
		case !ok && m.optional:
		case !ok:
			return hf.Invalid(p.folder.Dir, "tensor %s is missing from the weights", m.source)
		case hf.Floats[t.DType].Bytes == 0:
			return hf.Unsupported(t.Path,
				"tensor %s is %s, and only BF16, F16 and F32 convert: is it already quantized?", m.source, t.DType)
		case !slices.Equal(t.Shape, m.sourceShape()):
			return hf.Invalid(t.Path,
				"tensor %s has shape %v, but %s implies %v", m.source, t.Shape, hf.ConfigFile, m.sourceShape())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rest)) {
		// Old checkpoints saved the derived table inv_freq.
		if !strings.HasSuffix(name, ".rotary_emb.inv_freq") && !slices.Contains(p.unused, name) {
			return hf.Unsupported(rest[name].Path,
				"tensor %s has no place in the model that %s describes", name, hf.ConfigFile)
		}
	}
	return nil
}

// tensor streams a matched source. Matrices become F16, and vectors F32 as libllama requires.
func (m mapping) tensor(ctx context.Context, source hf.Tensor) gguf.Tensor {
	from := hf.Floats[source.DType]
	typ, recode, rowLen := gguf.TensorTypeF32, toF32, 1
	if len(m.shape) > 1 {
		if rowLen = m.shape[1]; !m.wide {
			typ, recode = gguf.TensorTypeF16, toF16
		}
	}
	data := func(w io.Writer) error {
		rows := cmp.Or(m.rotaryHead, 64) // read at a time
		inRow, outRow := rowLen*from.Bytes, rowLen*int(typ.NumBytes())
		in, out := make([]byte, rows*inRow), make([]byte, rows*outRow)
		size := m.elements() * int64(from.Bytes)
		part := io.NewSectionReader(source.Data, int64(m.part)*size, size)
		for left := m.shape[0]; left > 0; left -= rows {
			if err := ctx.Err(); err != nil {
				return err
			}
			n := min(left, rows)
			if _, err := io.ReadFull(part, in[:n*inRow]); err != nil {
				return hf.FileError(source.Path, err)
			}
			for i := range n {
				j := i
				if m.rotaryHead > 0 {
					j = i/2 + i%2*n/2
				}
				if !recode(from, out[i*outRow:][:outRow], in[j*inRow:][:inRow]) {
					return m.notFinite(source, typ)
				}
			}
			if _, err := w.Write(out[:n*outRow]); err != nil {
				return err
			}
		}
		return nil
	}
	return gguf.Tensor{Name: m.target, Type: typ, Shape: m.shape, Data: data}
}

func (m mapping) notFinite(source hf.Tensor, typ gguf.TensorType) error {
	return hf.Invalid(source.Path,
		"tensor %s holds a value that is not a number or is too large for %s", m.source, strings.ToUpper(typ.String()))
}
