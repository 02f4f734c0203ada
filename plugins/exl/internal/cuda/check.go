package cuda

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// The checks at load run every kernel that a model needs on the model's own weights, and compare the results with the
// CPU's. Their cost does not grow with the model's depth.
//
// Rounding gives relative errors near 0.001, and a wrong kernel gives errors near 1. A whole layer gets a wider
// tolerance, since a large key that rounds the other way in the cache shifts attention a lot, and more so in a
// quantized cache.
const productTolerance, layerTolerance, quantizedKVTolerance = 0.01, 0.1, 0.25

// kind holds the properties of a layer that decide which kernels it launches, and which paths they take.
type kind struct {
	heads, kvHeads, headSize, rope int
	sliding, stores, routes        bool
}

func kindOf(layer *model.Layer) (k kind) {
	if a := layer.Attention; a != nil {
		k = kind{heads: a.Heads, kvHeads: a.KVHeads, headSize: a.HeadSize, rope: a.Rope, sliding: a.Window > 0, stores: a.HasOwnKV()}
	}
	k.routes = layer.MoE != nil
	return k
}

// checkLayers checks the first layer of each kind in a stage. It runs while the card is still empty.
func checkLayers(ctx context.Context, s *Inventory, stage Stage, config cpu.Config) error {
	seen := map[kind]bool{}
	for i := stage.First; i < stage.End; i++ {
		if k := kindOf(&s.model.Layers[i]); !seen[k] {
			seen[k] = true
			if err := checkLayer(ctx, s, stage.Ordinal, i, config); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkLayer(ctx context.Context, whole *Inventory, ordinal, layer int, config cpu.Config) error {
	e := newExcerpt(whole.model, whole.stored, layer)
	s, err := NewInventory(e.model, e)
	if err != nil {
		return err
	}
	m, err := loadUnchecked(ctx, s, Placement{Stages: []Stage{{ordinal, 0, len(e.model.Layers)}}}, config)
	if err != nil {
		return err
	}
	defer m.Close()
	config.Sequences, config.KVTokens, config.Window = 1, 2*maxFusedTokens, 0
	if config.Kernels.RoundsToBytes() {
		config.Kernels = kernel.Precise()
	}
	oracle, err := cpu.Load(ctx, e.model, e, config)
	if err != nil {
		return err
	}
	defer oracle.Close()
	if err := m.Reserve(kv.Size{Sequences: 1, Tokens: config.KVTokens}); err != nil {
		return err
	}
	return m.compareSteps(oracle, layer)
}

func (m *Model) compareSteps(oracle sched.Model, layer int) error {
	position, tolerance := 0, layerTolerance
	if m.bits < 16 {
		tolerance = quantizedKVTolerance
	}
	for _, phase := range []struct {
		name  string
		steps []int
	}{{"prefill", []int{maxFusedTokens + 1}}, {"decoding", []int{1, 1, 1, 4}}} {
		var want, got [][]float32
		for _, n := range phase.steps {
			span := sched.Span{Rows: min(n, 16), Drafts: min(n-1, 3)}
			for ; len(span.Tokens) < n; position++ {
				span.Tokens = append(span.Tokens, int32((position+1)*7919%m.Vocab))
			}
			wanted, oracleErr := logitsOf(oracle, span)
			given, err := logitsOf(m, span)
			if err = cmp.Or(err, oracleErr); err != nil {
				return err
			}
			want, got = append(want, wanted...), append(got, given...)
		}
		if err := m.cards[0].require(fmt.Sprintf("the %s of layer %d", phase.name, layer), medianError(want, got), tolerance); err != nil {
			return err
		}
	}
	return nil
}

func logitsOf(m sched.Model, span sched.Span) (all [][]float32, err error) {
	rows, err := m.Step([]sched.Span{span})
	for i := 0; i < len(rows) && err == nil; i++ {
		var logits []float32
		logits, err = rows[i].Whole()
		all = append(all, slices.Clone(logits))
	}
	return all, err
}

// medianError returns the median relative error of the rows, after subtracting their mean, since a trained model's
// logits have much in common. The median ignores tokens for which rounding chose another expert. It modifies its
// arguments.
func medianError(want, got [][]float32) float64 {
	for column := range want[0] {
		var mean float32
		for _, row := range want {
			mean += row[column] / float32(len(want))
		}
		for i := range want {
			want[i][column], got[i][column] = want[i][column]-mean, got[i][column]-mean
		}
	}
	errors := make([]float64, len(want))
	for i := range want {
		errors[i] = relativeError(want[i], got[i])
	}
	slices.Sort(errors)
	return max(errors[0], errors[len(errors)/2]) // NaNs sort first, so this returns one if there is any.
}

// check verifies the loaded model's matrix products and its top-k selection.
func (m *Model) check(s *Inventory) error {
	for _, c := range m.cards {
		if err := c.checkFormats(s); err != nil {
			return err
		}
	}
	return m.checkSelection()
}

// checkFormats verifies one matrix of each rate and codebook. It skips an MTP head's matrices, since no reply depends on them.
func (c *card) checkFormats(s *Inventory) error {
	seen, drafting := map[[2]int32]bool{}, c.MTP.Linears()
	for _, linear := range s.dense(c.Stage) {
		matrix := c.matrices[linear.Name]
		format := [2]int32{matrix.rate, matrix.codebook}
		if seen[format] || slices.Contains(drafting, linear) {
			continue
		}
		seen[format] = true
		x := make([]float32, linear.In)
		for i := range x {
			x[i] = float32(math.Sin(float64(i * i)))
		}
		stored, err := s.matrix(linear)
		if err != nil {
			return err
		}
		want, err := firstBlock(stored, x)
		if err != nil {
			return err
		}
		for _, rows := range []int{1, maxFusedTokens + 1} {
			if linear == c.Head && rows > maxFusedTokens {
				break // The output head has no buffers for that many rows.
			}
			got, err := c.dense.apply(matrix, slices.Repeat([][]float32{x}, rows))
			if err = cmp.Or(err, c.require(linear.Name, relativeError(want, got[rows-1]), productTolerance)); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstBlock computes a product's first outputs exactly.
func firstBlock(m checkpoint.Matrix, x []float32) ([]float32, error) {
	m, err := firstOutputs(m, min(m.Out, exl3.Block))
	if err != nil {
		return nil, err
	}
	weights, err := m.Floats()
	y := make([]float32, m.Out)
	copy(y, m.Bias)
	for i, weight := range weights {
		y[i/m.In] += weight * x[i%m.In]
	}
	return y, err
}

// checkSelection runs the output head on one token's embedding, and verifies the top logits and their log-sum-exp.
func (m *Model) checkSelection() error {
	c := m.head.card
	m.embed([]sched.Span{{Tokens: []int32{int32(m.Vocab / 2)}}})
	var first driver.Pointer
	defer c.device.Do(func() { c.device.Free(first) }) //nolint:errcheck // Freeing fails only on a lost device.
	if err := c.device.Do(func() {
		first = c.device.Zeros(4)
		m.hidden[:exl3.Pad(m.Hidden)].Send(c.device, c.hidden)
		m.head.queueRows(first, 1)
	}); err != nil {
		return err
	}
	row := m.head.readRows()[0]
	logits, err := row.Whole()
	if err == nil && (!slices.Equal(row.Top, sample.Top(nil, logits, topCount)) || !(math.Abs(row.Norm.Or(0)-sample.LogSumExp(logits)) < 1e-3)) {
		return c.disagreement("the likeliest tokens")
	}
	return err
}

func (c *card) require(what string, relative, tolerance float64) error {
	if !(relative <= tolerance) {
		return c.disagreement(fmt.Sprintf("%s (a relative error of %.2g)", what, relative))
	}
	return nil
}

func (c *card) disagreement(about string) error {
	return sdk.Errorf(sdk.Unsupported, "%s: it disagrees with the CPU about %s, so exl will not use it", c.device.Name, about)
}

// relativeError compares want with the start of got, which may be longer.
func relativeError(want, got []float32) float64 {
	var errors, squares float64
	for i, x := range want {
		errors, squares = errors+math.Pow(float64(x-got[i]), 2), squares+math.Pow(float64(x), 2)
	}
	return math.Sqrt(errors / max(squares, math.SmallestNonzeroFloat64))
}
