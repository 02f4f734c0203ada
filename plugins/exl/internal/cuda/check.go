package cuda

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Rounding makes errors near 0.001, and a wrong kernel errors near 1. A layer gets more room, as a large key that
// rounds the other way in the cache moves attention far.
const productTolerance, layerTolerance = 0.01, 0.1

// check runs every kernel that the model needs on the model's own weights, at a cost that does not grow with its depth.
func (m *Model) check(ctx context.Context, stored *checkpoint.Weights, oracle cpu.Config) error {
	if err := m.checkFormats(stored); err != nil {
		return err
	}
	probe, shallow := *m, *m.Model
	probe.Model, shallow.Layers = &shallow, m.Layers[:1]
	oracle.KVTokens, oracle.KVBits = 2*mostFused, 16
	layer, err := cpu.LoadLayer(ctx, m.Model, 0, stored, oracle)
	if err != nil {
		return err
	}
	defer layer.Close()
	defer probe.Close()
	if err := probe.Reserve(1, oracle.KVTokens); err != nil {
		return err
	}
	return probe.checkSteps(stored, layer)
}

// checkFormats tries both products on one matrix of each rate and codebook.
func (m *Model) checkFormats(stored *checkpoint.Weights) error {
	seen := map[[2]int32]bool{}
	for _, linear := range m.Linears() {
		matrix := m.matrices[linear.Name]
		if format := [2]int32{matrix.rate, matrix.codebook}; !seen[format] {
			seen[format] = true
			x := make([]float32, linear.In)
			for i := range x {
				x[i] = float32(math.Sin(float64(i * i)))
			}
			want, err := firstOutputs(stored, linear, x)
			if err != nil {
				return err
			}
			for _, rows := range []int{1, mostFused + 1} {
				got, err := m.apply(matrix, slices.Repeat([][]float32{x}, rows))
				if err = cmp.Or(err, m.compare(linear.Name, want, got[rows-1], productTolerance)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (m *Model) checkSteps(stored *checkpoint.Weights, layer *cpu.Layer) error {
	// A prefill, then a graph, its replay, and a graph of several tokens.
	steps := []int{mostFused + 1, 1, 1, 3}
	vectors, err := stored.Matrix(m.Embedding)
	if err != nil {
		return err
	}
	var before, got []float32
	var rows []sched.Row
	for _, n := range steps {
		tokens := make([]int32, n)
		for i := range tokens {
			tokens[i] = int32((len(before)/m.Hidden + 1) * 7919 % m.Vocab)
			vector, err := vectors.Row(int(tokens[i]))
			if err != nil {
				return err
			}
			for _, x := range vector {
				before = append(before, x*m.EmbeddingScale)
			}
		}
		if rows, err = m.Step([]sched.Span{{Tokens: tokens, Rows: min(n, 3)}}); err != nil {
			return err
		}
		hidden := make([]float32, n*exl3.Pad(m.Hidden))
		if err := m.device.Do(func() { driver.Download(m.device, hidden, m.hidden) }); err != nil {
			return err
		}
		for row := range slices.Chunk(hidden, exl3.Pad(m.Hidden)) {
			got = append(got, row[:m.Hidden]...)
		}
	}
	headErr := m.checkHead(stored, got[len(got)-m.Hidden:], &rows[len(rows)-1])

	want := slices.Clone(before)
	if err := layer.Advance(&cpu.Sequence{Tokens: make([]int32, len(want)/m.Hidden), Hidden: want}); err != nil {
		return err
	}
	// What the layer adds may be small beside what it is given.
	for i, x := range before {
		want[i], got[i] = want[i]-x, got[i]-x
	}
	prefill := steps[0] * m.Hidden
	return cmp.Or(
		m.compare("the first layer's prefill", want[:prefill], got[:prefill], layerTolerance),
		m.compare("the first layer's decoding", want[prefill:], got[prefill:], layerTolerance), headErr)
}

func (m *Model) checkHead(stored *checkpoint.Weights, hidden []float32, row *sched.Row) error {
	norm, err := stored.Vector(m.FinalNorm)
	if err != nil {
		return err
	}
	normed := make([]float32, m.Hidden)
	kernel.Portable.Norm(normed, hidden, norm, m.NormEpsilon)
	want, err := firstOutputs(stored, headOf(m.Model, stored), normed)
	if err != nil {
		return err
	}
	logits, err := row.Whole()
	if err = cmp.Or(err, m.compare("the logits", want, logits, productTolerance)); err != nil {
		return err
	}
	if !slices.Equal(row.Top, sample.Top(nil, logits, topCount)) || !(math.Abs(row.Norm.Or(0)-sample.LogSumExp(logits)) < 1e-3) {
		return m.disagreement("the likeliest tokens")
	}
	return nil
}

// firstOutputs computes a product's first block exactly.
func firstOutputs(stored *checkpoint.Weights, linear model.Linear, x []float32) ([]float32, error) {
	m, err := stored.Matrix(linear)
	if err != nil {
		return nil, err
	}
	m.Out = min(m.Out, exl3.Block)
	if q := m.Quantized; q != nil {
		tiles, size := len(q.V)/exl3.Side, q.Rate.TileBytes()
		q.V = q.V[:exl3.Block]
		trellis := make([]byte, q.TrellisBytes())
		for i, row := range slices.Collect(slices.Chunk(trellis, exl3.Block/exl3.Side*size)) {
			if _, err := m.Data.ReadAt(row, int64(i*tiles*size)); err != nil {
				return nil, hf.FileError(m.Path, err)
			}
		}
		m.Data = io.NewSectionReader(bytes.NewReader(trellis), 0, int64(len(trellis)))
	}
	weights, err := m.Floats()
	y := make([]float32, m.Out)
	copy(y, m.Bias)
	for i, weight := range weights {
		y[i/m.In] += weight * x[i%m.In]
	}
	return y, err
}

func (m *Model) compare(what string, want, got []float32, tolerance float64) error {
	if e := relativeError(want, got); !(e <= tolerance) {
		return m.disagreement(fmt.Sprintf("%s (a relative error of %.2g)", what, e))
	}
	return nil
}

func (m *Model) disagreement(about string) error {
	return sdk.Errorf(sdk.Unsupported, "%s: it disagrees with the CPU about %s, so exl will not use it", m.device.Name, about)
}

// relativeError takes as much of got as want has.
func relativeError(want, got []float32) float64 {
	var errors, squares float64
	for i, x := range want {
		errors, squares = errors+math.Pow(float64(x-got[i]), 2), squares+math.Pow(float64(x), 2)
	}
	return math.Sqrt(errors / max(squares, math.SmallestNonzeroFloat64))
}
