package testmodel

import (
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/model"
)

// WriteDequantized writes to dir a plain F32 checkpoint that computes the same as the checkpoint in source.
func WriteDequantized(dir, source string) error {
	c, err := checkpoint.Open(source)
	if err != nil {
		return err
	}
	w, err := c.Weights()
	if err != nil {
		return err
	}
	defer w.Close()
	if err := copySmallFiles(dir, c, Options{}); err != nil {
		return err
	}
	out := &checkpoint.Writer{Dir: dir}
	defer out.Discard()
	linears := slices.Concat(c.Model.Linears(), c.Model.Embeddings(), c.Model.MTP.Linears())
	if w.HasHead() {
		linears = append(linears, c.Model.Head)
	}
	for _, l := range linears {
		if err := expand(out, w, l); err != nil {
			return err
		}
	}
	for _, v := range append(c.Model.Vectors(), c.Model.MTP.Vectors()...) {
		v.Offset, v.Scale = 0, 1 // as stored
		values, err := w.Vector(v)
		if err != nil {
			return err
		}
		if err := out.AddFloats(v.Name, "F32", v.Shape(), values); err != nil {
			return err
		}
	}
	return out.Close()
}

func expand(out *checkpoint.Writer, w *checkpoint.Weights, l model.Linear) error {
	m, err := w.Matrix(l)
	if err != nil {
		return err
	}
	rows, err := m.Floats()
	if err != nil {
		return err
	}
	if err := out.AddFloats(l.Name+".weight", "F32", []int{l.Out, l.In}, rows); err != nil || m.Bias == nil {
		return err
	}
	return out.AddFloats(l.Name+".bias", "F32", []int{l.Out}, m.Bias)
}
