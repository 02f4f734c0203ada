package checkpoint

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// finder looks tensors up and checks their types and shapes. It records the first error, after which its results are
// meaningless. Package hf has already checked that each tensor's bytes match its shape and lie within its shard.
type finder struct {
	*hf.Weights
	err error
	// bytes is the size of all that it found.
	bytes int64
}

// stored holds the tensors of one matrix. A tensor that the matrix lacks has nil Data.
type stored struct {
	data, bias hf.Tensor
	// Only a quantized matrix has these.
	u, v     hf.Tensor
	rate     exl3.Rate
	codebook exl3.Codebook
}

func (f *finder) has(name string) bool {
	_, ok := f.Tensors[name]
	return ok
}

// isQuantized is true also of a module that has lost its trellis, so that the right tensor is reported missing.
func (f *finder) isQuantized(module string) bool {
	return f.has(module+".trellis") || f.has(module+".suh") && !f.has(module+".weight")
}

// need finds a tensor that has one of the types and one of the shapes.
func (f *finder) need(name string, types []string, shapes ...[]int) hf.Tensor {
	t, ok := f.Tensors[name]
	switch {
	case f.err != nil:
	case !ok:
		f.err = hf.Invalid(f.Path, "tensor %s is missing", name)
	case !slices.Contains(types, t.DType):
		f.err = hf.Unsupported(t.Path, "tensor %s has type %s, not %s", name, t.DType, strings.Join(types, " or "))
	case !slices.ContainsFunc(shapes, func(shape []int) bool { return slices.Equal(shape, t.Shape) }):
		f.err = hf.Invalid(t.Path, "tensor %s has shape %v, but %s implies %v", name, t.Shape, hf.ConfigFile, shapes[0])
	case t.MXFP4 != nil:
		f.bytes += t.MXFP4.Codes.Size() + t.MXFP4.Scales.Size()
	default:
		f.bytes += t.Data.Size()
	}
	return t
}

func (f *finder) matrix(l model.Linear, mayPad bool) (s stored) {
	in, out := exl3.Pad(l.In), exl3.Pad(l.Out)
	switch {
	case f.isQuantized(l.Name):
		s, mayPad = f.quantized(l.Name, in, out), true
	case mayPad:
		s.data = f.need(l.Name+".weight", floatTypes, []int{l.Out, l.In}, []int{out, in}, []int{out, l.In}, []int{l.Out, in})
	default:
		s.data = f.need(l.Name+".weight", floatTypes, []int{l.Out, l.In})
	}
	if !mayPad {
		out = l.Out
	}
	if l.Bias || f.has(l.Name+".bias") {
		s.bias = f.need(l.Name+".bias", floatTypes, []int{l.Out}, []int{out})
	}
	return s
}

// quantized finds an EXL3 module's tensors. in and out must be padded.
func (f *finder) quantized(module string, in, out int) stored {
	name := module + ".trellis"
	words := 0 // 16-bit words in a tile. Only the trellis's shape tells the rate.
	if shape := f.Tensors[name].Shape; len(shape) > 0 {
		words = shape[len(shape)-1]
	}
	s := stored{
		data:     f.need(name, []string{"I16"}, []int{in / exl3.Side, out / exl3.Side, words}),
		u:        f.scales(module+".su", in),
		v:        f.scales(module+".sv", out),
		rate:     exl3.Rate(words / 8),
		codebook: f.codebook(module),
	}
	if f.err == nil && (words%8 != 0 || !slices.Contains(s.codebook.Rates(), s.rate)) {
		f.err = hf.Unsupported(s.data.Path, "tensor %s has %g bits a weight, and the %s codebook has only %v",
			name, float64(words)/16, s.codebook, s.codebook.Rates())
	}
	return s
}

// scales finds suh or svh, or else the packed signs su or sv of early checkpoints.
func (f *finder) scales(signs string, size int) hf.Tensor {
	if f.has(signs) && !f.has(signs+"h") {
		return f.need(signs, []string{"I16"}, []int{size / 16})
	}
	return f.need(signs+"h", floatTypes, []int{size})
}

func (f *finder) codebook(module string) exl3.Codebook {
	found := exl3.ThreeInst
	for _, c := range []exl3.Codebook{exl3.MCG, exl3.Mul1} {
		name := module + "." + c.String()
		if !f.has(name) {
			continue
		}
		t := f.need(name, []string{"I32"}, []int{}, []int{1})
		if f.err != nil {
			break
		}
		data, err := read(t)
		switch {
		case err != nil:
			f.err = err
		case found != exl3.ThreeInst:
			f.err = hf.Invalid(t.Path, "%s is marked as both %s and %s", module, found, c)
		case binary.LittleEndian.Uint32(data) != c.Multiplier():
			f.err = hf.Unsupported(t.Path, "tensor %s holds the experimental multiplier %#x, not %#x",
				name, binary.LittleEndian.Uint32(data), c.Multiplier())
		}
		found = c
	}
	return found
}
