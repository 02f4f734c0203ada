package ldlq

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/exl3/golden"
)

// layer is weights, and rows of inputs to calibrate them on.
type layer struct {
	weight, x []float32
	in, out   int
}

func goldenLayer(t *testing.T) layer {
	w := golden.Open(t, "quantized")
	source := w.Tensors["q.source_weight"]
	return layer{golden.Floats(t, source), golden.Floats(t, w.Tensors["q.calibration"]), source.Shape[1], source.Shape[0]}
}

func gaussians(n int, seed uint64) []float32 {
	values, random := make([]float32, n), rand.New(rand.NewPCG(seed, 7))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func randomLayer(in, out int) layer { return layer{gaussians(in*out, 1), gaussians(8*in, 2), in, out} }

func (l layer) factor(seed uint64) *Factor {
	h := NewHessian(l.in)
	h.Add(l.x)
	return h.Factor(seed)
}

func (l layer) quantize(t *testing.T, bits int, seed uint64) Result {
	r, err := Quantize(t.Context(), l.weight, l.in, l.out, l.factor(seed), bits, seed, nil)
	require.NoError(t, err)
	return r
}

// outputError works out a result's Error from its stored form.
func (l layer) outputError(r Result) float64 {
	decoded := r.Layer.Weights(r.Trellis)
	var lost, whole float64
	column := make([]float32, l.in)
	for o := range l.out {
		for i := range column {
			column[i] = decoded[i*len(r.Layer.V)+o]
		}
		for x := range slices.Chunk(l.x, l.in) {
			want := dot(x, l.weight[o*l.in:])
			off := dot(x, column) - want
			lost, whole = lost+off*off, whole+want*want
		}
	}
	return lost / whole
}

func TestGoldenLayer(t *testing.T) {
	const stored, seeds = 0.00048173, 3 // exllamav3's output_error
	l := goldenLayer(t)
	var mean float64
	for seed := range uint64(seeds) {
		mean += l.quantize(t, 4, seed).Error / seeds
	}
	t.Logf("%.2f times exllamav3's error", mean/stored)
	assert.Less(t, mean, stored/2) // as the scales weigh the Hessian, and padding is made use of

	blind := l
	blind.x = nil
	assert.Greater(t, l.outputError(blind.quantize(t, 4, 0)), 2*mean, "the Hessian hardly helps")
}

func TestStoredFormHasTheReportedError(t *testing.T) {
	for bits, l := range map[int]layer{2: randomLayer(20, 1), 4: randomLayer(300, 130), 7: randomLayer(128, 16)} {
		r := l.quantize(t, bits, 1)
		assert.Equal(t, exl3.Bits(bits), r.Layer.Rate)
		assert.InEpsilon(t, l.outputError(r), r.Error, 0.02, "%d bits", bits)
		assert.Less(t, r.Error, math.Pow(4, -float64(bits)), "%d bits", bits)
		for _, scale := range slices.Concat(r.Layer.U, r.Layer.V) {
			require.Equal(t, scale, float16.Fromfloat32(scale).Float32())
		}
	}
}

// On one core, the outputs take two rounds.
func TestCoresDoNotChangeTheResult(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	l := randomLayer(40, blocksPerCore*block+1)
	want := l.quantize(t, 4, 1)

	runtime.GOMAXPROCS(3)
	done := 0
	got, err := Quantize(t.Context(), l.weight, l.in, l.out, l.factor(1), 4, 1, func(weights int) { done += weights })
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Equal(t, exl3.Pad(l.in)*exl3.Pad(l.out), done)
}

func TestDegenerateWeights(t *testing.T) {
	const size, good = 128, 0.008
	times := func(factor float32, where func(output, input int) bool) layer {
		l := randomLayer(size, size)
		for i := range l.weight {
			if where(i/size, i%size) {
				l.weight[i] *= factor
			}
		}
		return l
	}
	all := func(int, int) bool { return true }
	for name, c := range map[string]struct {
		layer
		most float64
	}{
		"zeros":                 {times(0, all), 0},
		"zero rows and columns": {times(0, func(o, i int) bool { return o%3 == 0 || i%5 == 0 }), good},
		"diagonal":              {times(0, func(o, i int) bool { return o != i }), good},
		"outlier":               {times(1e7, func(o, i int) bool { return o == 3 && i == 5 }), good},
		"vanishing rows":        {times(1e-20, func(o, _ int) bool { return o%2 == 0 }), good},
		"large":                 {times(1e8, all), good},
		"small":                 {times(1e-10, all), good},
		"too large to store":    {times(1e37, all), 1.001},
		"too small to store":    {times(1e-30, all), 1.001},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.quantize(t, 4, 1)
			assert.True(t, r.Error <= c.most, "the error is %g", r.Error)
			decoded := r.Layer.Weights(r.Trellis)
			assert.True(t, finite(decoded))
			for o := range size {
				if row := c.weight[o*size:][:size]; dot(row, row) == 0 {
					assert.Zero(t, decoded[o], "output %d", o)
				}
			}
		})
	}
}

func TestCancelling(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	l, calls := randomLayer(256, 256), 0
	ctx, cancel := context.WithCancel(t.Context())
	for range 2 { // while it works, and before it starts
		_, err := Quantize(ctx, l.weight, l.in, l.out, l.factor(1), 4, 1, func(int) { calls++; cancel() })
		require.ErrorIs(t, err, context.Canceled)
		assert.LessOrEqual(t, calls, 2)
	}
	cancel()
}

func TestBadArguments(t *testing.T) {
	l := randomLayer(4, 2)
	refused := func(message string, weight []float32, in, out, bits int) {
		_, err := Quantize(t.Context(), weight, in, out, l.factor(1), bits, 1, nil)
		assert.ErrorContains(t, err, message)
	}
	refused("1 to 8 bits", l.weight, 4, 2, 9)
	refused("do not fit", l.weight, 2, 4, 4)
	refused("do not fit", l.weight[1:], 4, 2, 4)
	refused("not finite", append(l.weight[1:], float32(math.NaN())), 4, 2, 4)
}

func BenchmarkQuantize(b *testing.B) {
	for _, in := range []int{576, 1536} {
		b.Run(fmt.Sprint(in), func(b *testing.B) {
			l := randomLayer(in, 512)
			f := l.factor(1)
			for b.Loop() {
				_, err := Quantize(b.Context(), l.weight, l.in, l.out, f, 4, 1, nil)
				require.NoError(b, err)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*exl3.Pad(in)*l.out), "µs/weight")
		})
	}
}
