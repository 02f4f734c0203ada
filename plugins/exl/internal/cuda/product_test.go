package cuda

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/exl3/golden"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

func openDevice(t testing.TB) *driver.Device {
	cudatest.Driver(t)
	device, err := Open(0)
	require.NoError(t, err)
	t.Cleanup(device.Close)
	return device
}

func newMultiplier(device *driver.Device, matrices ...product) *multiplier {
	m, b := &multiplier{device: device, processors: device.Processors}, &buffers{}
	m.need(b, 2*maxFusedTokens, 1, matrices...)
	b.allocate(device.Allocate)
	return m
}

func multiplierFor(t testing.TB, device *driver.Device, stored checkpoint.Matrix) (m *multiplier, matrix product) {
	matrix, err := upload(device, stored, device.Allocate)
	require.NoError(t, err)
	require.NoError(t, device.Do(func() { m = newMultiplier(device, matrix) }))
	return m, matrix
}

// requireProducts tries the fused product with one row and with two groups of rows, and then the GEMM.
func requireProducts(t *testing.T, m *multiplier, matrix product, x, y [][]float32, bound float64) {
	worst := 0.0
	for _, rows := range []int{1, fusedRows + 3, maxFusedTokens + 2} {
		got, err := m.apply(matrix, slices.Repeat(x, rows)[:rows])
		require.NoError(t, err)
		for i := range got {
			e := relativeError(y[i%len(y)], got[i])
			require.Less(t, e, bound, "row %d of %d", i, rows)
			worst = max(worst, e)
		}
	}
	t.Logf("the worst relative error is %.2g", worst)
}

func TestGoldenVectors(t *testing.T) {
	for _, l := range golden.Layers(t) {
		t.Run(l.Name, func(t *testing.T) {
			device := openDevice(t)
			m, matrix := multiplierFor(t, device, l.Matrix)
			requireProducts(t, m, matrix, l.X, l.Y, 2e-3)

			// The GEMM has left the decoded matrix Q in its buffer.
			inputs, outputs := int(matrix.inputs), int(matrix.outputs)
			halves := make([]uint16, inputs*outputs)
			require.NoError(t, device.Do(func() { driver.Download(device, halves, m.expanded) }))
			inner := make([]float32, len(halves))
			for i := range inner {
				input, output := i/outputs, i%outputs
				unit := output/stripOutputs*(inputs/unitInputs) + input/unitInputs
				word := unit*32*plainRate + plainPlaces()[output%stripOutputs][input%unitInputs/2]
				inner[i] = float16.Frombits(halves[2*word+input%2]).Float32()
			}
			require.True(t, slices.Equal(l.Inner, inner), "the decoded matrix differs")
		})
	}
}

func noise(n int, size float64) []float32 {
	values, random := make([]float32, n), rand.New(rand.NewPCG(uint64(n), math.Float64bits(size)))
	for i := range values {
		values[i] = float32(random.NormFloat64() * size)
	}
	return values
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func randomTrellis(in, out int, rate exl3.Rate, codebook exl3.Codebook) checkpoint.Matrix {
	q := &exl3.Layer{Rate: rate, Codebook: codebook, U: noise(exl3.Pad(in), 0.02), V: noise(exl3.Pad(out), 1)}
	trellis := make([]byte, q.TrellisBytes())
	_, _ = rand.NewChaCha8([32]byte{byte(rate)}).Read(trellis)
	return checkpoint.Matrix{In: in, Out: out, Quantized: q, Data: section(trellis)}
}

func randomPlain(in, out int, dtype string, size float64) checkpoint.Matrix {
	data := hf.EncodeFloats(dtype, noise(in*out, size))
	return checkpoint.Matrix{In: in, Out: out, DType: dtype, StoredIn: in, Data: section(data), Bias: noise(out, size)}
}

// randomMXFP4 has blocks of many sizes, and begins with zeros that have a far larger scale.
func randomMXFP4(in, out int, exponent byte) checkpoint.Matrix {
	codes, scales, random := make([]byte, in*out/2), make([]byte, in*out/hf.MXFP4Block), rand.NewChaCha8([32]byte{exponent})
	_, _ = random.Read(codes[hf.MXFP4Block/2:])
	for i := range scales {
		scales[i] = exponent - byte(random.Uint64()%4)
	}
	scales[0], scales[1] = exponent+40, exponent-40
	stored := &hf.MXFP4{Codes: section(codes), Scales: section(scales)}
	return checkpoint.Matrix{In: in, Out: out, DType: "BF16", StoredIn: in, Data: stored.BF16(), MXFP4: stored}
}

// These are deep enough for several splits, and for several units in each warp.
func TestProductsKeepTheirPrecisionAtAnyScale(t *testing.T) {
	emulate(t, "processors 3")
	for name, stored := range map[string]checkpoint.Matrix{
		"mul1":       randomTrellis(2400, 100, exl3.Bits(4), exl3.Mul1),
		"mcg":        randomTrellis(2400, 100, exl3.Bits(3), exl3.MCG),
		"huge BF16":  randomPlain(1100, 70, "BF16", 1e6),
		"tiny F32":   randomPlain(150, 130, "F32", 1e-9),
		"huge MXFP4": randomMXFP4(1120, 70, 150),
		"tiny MXFP4": randomMXFP4(96, 130, 100),
		"F16":        randomPlain(150, 130, "F16", 0.01),
	} {
		t.Run(name, func(t *testing.T) {
			weights, err := stored.Floats()
			require.NoError(t, err)
			x := [][]float32{noise(stored.In, 1), noise(stored.In, 1e8), noise(stored.In, 1e-8)}
			var y [][]float32
			for _, row := range x {
				sums := make([]float32, stored.Out)
				copy(sums, stored.Bias)
				for i, weight := range weights {
					sums[i/stored.In] += weight * row[i%stored.In]
				}
				y = append(y, sums)
			}
			m, matrix := multiplierFor(t, openDevice(t), stored)
			require.Equal(t, stored.In > 1000, m.bind(1, 1, matrix).each[0].splits > 1)
			requireProducts(t, m, matrix, x, y, 1e-3)
		})
	}
}

func TestSelectionAgreesWithTheSampler(t *testing.T) {
	device := openDevice(t)
	// These sizes take one, two and three rounds of top-k selection.
	for _, vocab := range []int{5, 203, 2049, 70001} {
		plain, tied, odd := noise(vocab, 5), noise(vocab, 1), noise(vocab, 1)
		for i := range tied {
			tied[i] = float32(math.Round(float64(min(tied[i], 0.4)))) // mostly 0 and −0
			if i%1000 > 1 {
				odd[i] = float32([]float64{math.NaN(), math.Inf(-1)}[i%2])
			}
		}
		var h *head
		require.NoError(t, device.Do(func() {
			h = newHead(&card{device: device}, vocab)
			h.logits = product{sums: driver.Upload(device, slices.Concat(padded(plain), padded(tied), padded(odd))), rows: 3, outputs: int32(exl3.Pad(vocab))}
			h.queueSelection()
		}))
		for i, logits := range [][]float32{plain, tied, odd} {
			requireSummary(t, logits, h.summary(i))
		}
	}
}
