// Package ldlq quantizes one linear layer to EXL3 with LDLQ, which minimizes the error of the layer's outputs on
// calibration inputs. Each tile compensates for the errors of the tiles before it, and package viterbi encodes it.
// Start at [Quantize].
package ldlq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/viterbi"
)

// Result is a quantized layer.
type Result struct {
	// Layer has scales that half precision holds exactly.
	Layer   exl3.Layer
	Trellis []byte
	// Error is ‖X(W − Ŵ)‖² / ‖XW‖² for the Hessian's rows X, or 0 if XW is 0.
	Error float64
}

// blocksPerCore bounds the blocks of outputs in progress at once, and so the memory.
const blocksPerCore = 4

// job is a layer being quantized. Like the weights, its matrices have a row for each output.
type job struct {
	Result
	weight   matrix
	bits     int
	factor   *Factor
	feedback *feedback
	// halved is the Hessian as [workerPool.halve] packs it, for measuring the error.
	halved []*kernel.Matrix

	reporting sync.Mutex
	progress  func(weights int)
}

// Quantize quantizes a matrix of finite weights, with out rows and in columns, to 1 to 8 bits a weight. It uses all
// cores, and the result does not depend on their number. If progress is not nil, it is called with each batch of padded
// weights that is done, never concurrently.
func Quantize(
	ctx context.Context, weight []float32, in, out int, f *Factor, bits int, seed uint64, progress func(weights int),
) (Result, error) {
	switch {
	case bits < 1 || bits > 8:
		return Result{}, fmt.Errorf("a weight takes 1 to 8 bits, not %d", bits)
	case in < 1 || out < 1 || len(weight) != in*out || in != f.inputs:
		return Result{}, fmt.Errorf("%d weights and a Hessian of %d do not fit %d inputs and %d outputs", len(weight), f.inputs, in, out)
	case !finite(weight):
		return Result{}, errors.New("a weight is not finite")
	}
	j := &job{weight: matrix{weight, out, in, in}, factor: f, bits: bits, progress: progress}
	j.Layer = exl3.Layer{Rate: exl3.Bits(bits), Codebook: exl3.Mul1}
	outputSigns := signs(exl3.Pad(out), rand.NewPCG(seed, 1))
	j.Layer.U, j.Layer.V = measureScales(ctx, j.weight).round(viterbi.Spread(bits), f.signs, outputSigns)
	j.Trellis = make([]byte, j.Layer.TrellisBytes())
	if err := j.run(ctx); err != nil {
		return Result{}, err
	}
	return j.Result, nil
}

func (j *job) run(ctx context.Context) (err error) {
	c := newWorkerPool()
	if j.feedback, err = c.newFeedback(ctx, j.factor, j.Layer.U); err != nil {
		return err
	}
	j.halved = c.halve(j.factor.hessian)

	var lost, whole float64
	outputs := len(j.Layer.V)
	room := newMatrix(min(outputs, blocksPerCore*len(c)*block), len(j.Layer.U))
	for first := 0; first < outputs && ctx.Err() == nil; first += room.rows {
		t := room.rowRange(0, min(room.rows, outputs-first))
		c.each(t.rows/block, func(b int, _ *worker) { j.target(t.rowBlock(b), first+b*block) })
		c.each(t.rows/side, func(s int, w *worker) { j.strip(ctx, w, t.rowRange(s*side, (s+1)*side), first+s*side) })
		energies := make([][2]float64, t.rows/block)
		c.each(len(energies), func(b int, w *worker) {
			energies[b][0], energies[b][1] = j.measure(ctx, w, t.rowBlock(b), first+b*block)
		})
		for _, e := range energies {
			lost, whole = lost+e[0], whole+e[1]
		}
	}
	j.Error = max(lost, 0) * reciprocal(max(whole, 0))
	return ctx.Err()
}

// target writes what Q should be for a block of outputs.
func (j *job) target(t matrix, first int) {
	t.clear()
	for output := first; output < min(first+block, j.weight.rows); output++ {
		row, v := t.row(output-first), float64(j.Layer.V[output])
		for i, w := range j.weight.row(output) {
			row[i] = float32(float64(w) * reciprocal(float64(j.Layer.U[i])*v))
		}
	}
	t.rotate()
}

func (j *job) report(weights int) {
	if j.progress != nil {
		j.reporting.Lock()
		defer j.reporting.Unlock()
		j.progress(weights)
	}
}

func finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(x float32) bool { return !(x >= -math.MaxFloat32 && x <= math.MaxFloat32) })
}
