package model

import (
	"io"
	"maps"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// The quantizations that are read, as [hf.Folder] names them. [Model.Open] shows gpt-oss's MXFP4 experts as floats.
const (
	EXL3  = "EXL3"
	MXFP4 = "MXFP4"
)

// Open opens the weights of the folder that m describes. In them every matrix is a tensor of its own, under its
// module's name, whichever way it is stored. The names in m change to those that this checkpoint uses.
// The caller closes the result.
func (m *Model) Open(f *hf.Folder) (*hf.Weights, error) {
	w, err := f.Weights()
	if err != nil {
		return nil, err
	}
	named, err := describe(f, w.Tensors)
	if err == nil {
		*m = *named
		err = unfuse(w, m.Linears())
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	if err := unfuse(w, m.MTP.Linears()); err != nil {
		m.DropMTP(err)
	}
	return w, nil
}

// unfuse replaces each tensor that holds several matrices with one tensor for each. It skips missing tensors, and
// changes nothing if it fails.
func unfuse(w *hf.Weights, linears []Linear) error {
	u := unfuser{Weights: w, used: map[string]bool{}, added: map[string]hf.Tensor{}}
	for _, l := range linears {
		if l.Fused.Weight != "" {
			u.weight(l)
			u.bias(l)
		}
	}
	if u.err != nil {
		return u.err
	}
	maps.Copy(w.Tensors, u.added)
	for name := range u.used {
		delete(w.Tensors, name)
	}
	return nil
}

// unfuser collects the changes of unfuse, and its first error.
type unfuser struct {
	*hf.Weights
	used  map[string]bool
	added map[string]hf.Tensor
	err   error
}

func (u *unfuser) weight(l Linear) {
	f, shape := l.Fused, []int{l.Fused.Rows, l.In}
	if f.Transposed {
		slices.Reverse(shape)
	}
	if t, ok := u.find(f.Weight, f, false, shape...); ok {
		if size := hf.Floats[t.DType].Bytes; f.Transposed {
			t.Data = hf.Columns(t.Data, size, l.In, f.First, f.Step, l.Out)
		} else {
			t.Data = hf.EveryNth(t.Data, size*l.In, f.First, f.Step, l.Out)
		}
		t.Shape = []int{l.Out, l.In}
		u.add(l.Name+".weight", t)
	}
	blocks := l.In / hf.MXFP4Block
	codes, hasCodes := u.find(f.Weight+"_blocks", f, true, f.Rows, blocks, hf.MXFP4Block/2)
	scales, hasScales := u.find(f.Weight+"_scales", f, true, f.Rows, blocks)
	if hasCodes && hasScales && l.In%hf.MXFP4Block == 0 {
		packed := &hf.MXFP4{
			Codes:  hf.EveryNth(codes.Data, l.In/2, f.First, f.Step, l.Out),
			Scales: hf.EveryNth(scales.Data, blocks, f.First, f.Step, l.Out),
		}
		u.add(l.Name+".weight", hf.Tensor{Path: codes.Path, DType: "BF16", Shape: []int{l.Out, l.In}, Data: packed.BF16(), MXFP4: packed})
	}
}

func (u *unfuser) bias(l Linear) {
	if t, ok := u.find(l.Fused.Bias, l.Fused, false, l.Fused.Rows); ok {
		// Treating the bias as the columns of one row takes a single read.
		t.Shape, t.Data = []int{l.Out}, hf.Columns(t.Data, hf.Floats[t.DType].Bytes, 1, l.Fused.First, l.Fused.Step, l.Out)
		u.add(l.Name+".bias", t)
	}
}

// find checks a tensor of bytes or of floats, and narrows its data to the expert.
func (u *unfuser) find(name string, f Fused, bytes bool, shape ...int) (t hf.Tensor, ok bool) {
	if t, ok = u.Tensors[name]; !ok || name == "" || u.err != nil {
		return t, false
	}
	if f.Experts > 0 {
		shape = append([]int{f.Experts}, shape...)
	}
	switch {
	case bytes && t.DType != "U8":
		u.err = hf.Unsupported(t.Path, "tensor %s has type %s, not U8", name, t.DType)
	case !bytes && hf.Floats[t.DType].Bytes == 0:
		u.err = hf.Unsupported(t.Path, "tensor %s has type %s, not BF16 or F16 or F32", name, t.DType)
	case !slices.Equal(t.Shape, shape):
		u.err = hf.Invalid(t.Path, "tensor %s has shape %v, but %s implies %v", name, t.Shape, hf.ConfigFile, shape)
	}
	size := t.Data.Size() / int64(max(f.Experts, 1))
	t.Data, u.used[name] = io.NewSectionReader(t.Data, int64(f.Expert)*size, size), true
	return t, u.err == nil
}

func (u *unfuser) add(name string, t hf.Tensor) {
	if _, ok := u.Tensors[name]; ok {
		u.err = hf.Invalid(t.Path, "tensor %s is stored twice: alone, and within a fused tensor", name)
	}
	u.added[name] = t
}
