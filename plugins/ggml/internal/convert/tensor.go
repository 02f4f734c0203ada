package convert

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// chunkBytes is about how much of a tensor is held at a time.
const chunkBytes = 256 << 10

// source is a tensor that the checkpoint must hold.
type source struct {
	name  string
	shape []int
}

// mapping builds one output tensor by concatenating its sources.
type mapping struct {
	target   string
	shape    []int
	sources  []source
	optional bool
	// rows and columns reorder each source, and value changes each element.
	rows, columns Order
	value         func(float32) float32
	// keepF32 keeps a matrix in F32, and mxfp4 keeps it in MXFP4 blocks.
	keepF32, mxfp4 bool
	// tokenTypes names BERT's token type embeddings. If it is set, this tensor is written once for each of the two types.
	tokenTypes string
}

// renamed is the mapping of a tensor that stays as it is.
func renamed(name, target string, shape ...int) mapping {
	return mapping{target: target, shape: shape, sources: []source{{name, shape}}}
}

// typ returns the output's type. libllama requires F32 for vectors.
func (m mapping) typ() gguf.TensorType {
	switch {
	case m.mxfp4:
		return gguf.TensorTypeMXFP4
	case m.keepF32 || len(m.shape) == 1:
		return gguf.TensorTypeF32
	}
	return gguf.TensorTypeF16
}

// match checks that the weights are the planned ones and no others: a tensor left out would
// silently give another model.
func (p *Plan) match(weights *hf.Weights) error {
	rest := maps.Clone(weights.Tensors)
	for _, name := range slices.Sorted(maps.Keys(rest)) {
		t := rest[name]
		if slices.Contains(p.unused, name) || p.model != nil && p.model.Ignores(name) {
			delete(rest, name)
		} else if hf.Floats[t.DType].Bytes == 0 { // First, as a quantized matrix may have other names.
			return notFloats(name, t)
		}
	}
	for _, m := range p.mappings {
		for _, s := range m.sources {
			delete(rest, s.name)
		}
		if err := p.matchSources(m, weights); err != nil {
			return err
		}
	}
	if len(rest) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(rest)))
		return hf.Unsupported(rest[name].Path, "tensor %s has no place in the model that %s describes", name, hf.ConfigFile)
	}
	return nil
}

func (p *Plan) matchSources(m mapping, weights *hf.Weights) error {
	for _, s := range m.sources {
		switch t, ok := weights.Tensors[s.name]; {
		case !ok && m.optional:
		case !ok:
			return hf.Invalid(p.folder.Dir, "tensor %s is missing from the weights", s.name)
		case hf.Floats[t.DType].Bytes == 0:
			return notFloats(s.name, t)
		case !slices.Equal(t.Shape, s.shape):
			return hf.Invalid(t.Path, "tensor %s has shape %v, but %s implies %v", s.name, t.Shape, hf.ConfigFile, s.shape)
		case m.mxfp4 && t.MXFP4 == nil:
			return hf.LeaveToOthers(hf.Unsupported(t.Path, "tensor %s is %s, but %s says that the experts are MXFP4", s.name, t.DType, hf.ConfigFile))
		}
	}
	return nil
}

func notFloats(name string, t hf.Tensor) error {
	return hf.Unsupported(t.Path, "tensor %s is %s, and only BF16, F16 and F32 convert: is it already quantized?", name, t.DType)
}

// tensor returns the output tensor, which streams its data from the weights. They must have passed [Plan.match].
func (m mapping) tensor(ctx context.Context, weights *hf.Weights) gguf.Tensor {
	write := m.writeFloats
	if m.mxfp4 {
		write = writeMXFP4
	}
	return gguf.Tensor{Name: m.target, Type: m.typ(), Shape: m.shape, Data: func(w io.Writer) error {
		for _, s := range m.sources {
			if err := write(ctx, w, s.name, weights.Tensors[s.name]); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (m mapping) writeFloats(ctx context.Context, w io.Writer, name string, t hf.Tensor) error {
	from, rows := hf.Floats[t.DType], t.Shape[0]
	rowBytes := int(t.Data.Size()) / rows
	most, width := min(max(chunkBytes/rowBytes, 1), rows), rowBytes/from.Bytes
	in, values, out := make([]byte, most*rowBytes), make([]float32, most*width), make([]byte, 0, 4*most*width)
	for row, n := 0, 0; row < rows; row += n {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Rows that stay together are read together.
		first := m.rows.Of(row)
		for n = 1; n < most && row+n < rows && m.rows.Of(row+n) == first+n; {
			n++
		}
		if _, err := t.Data.ReadAt(in[:n*rowBytes], int64(first)*int64(rowBytes)); err != nil {
			return hf.FileError(t.Path, err)
		}
		for r := range n {
			m.decodeRow(values[r*width:][:width], from, in[r*rowBytes:])
		}
		encoded, finite := encode(out, m.typ(), values[:n*width])
		if !finite {
			return notFinite(name, t, m.typ())
		}
		if _, err := w.Write(encoded); err != nil {
			return err
		}
	}
	return nil
}

func (m mapping) decodeRow(row []float32, from hf.Float, data []byte) {
	for i := range row {
		if row[i] = from.Decode(data[m.columns.Of(i)*from.Bytes:]); m.value != nil {
			row[i] = m.value(row[i])
		}
	}
}

func notFinite(name string, t hf.Tensor, typ gguf.TensorType) error {
	return hf.Invalid(t.Path,
		"tensor %s holds a value that is not a number or is too large for %s", name, strings.ToUpper(typ.String()))
}
