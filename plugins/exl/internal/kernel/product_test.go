package kernel

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/exl3/golden"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// eachSet runs a subtest for each kernel set, and skips the sets that this processor cannot run.
func eachSet(t *testing.T, test func(t *testing.T, s *Set)) {
	for _, name := range Names {
		t.Run(name, func(t *testing.T) {
			s, err := Choose(name)
			if err != nil {
				t.Skip(err)
			}
			test(t, s)
		})
	}
}

// misemulated is true of the kernels that Bochs gets wrong: it applies VPMULTISHIFTQB's mask otherwise than processors do.
func misemulated(t *testing.T, m *Matrix, stored checkpoint.Matrix) bool {
	wrong := os.Getenv("EMULATED_CPU") != "" && m.stepInputs == byteInputs && stored.Quantized.Codebook != exl3.Mul1
	if wrong {
		t.Log("the emulator cannot check", stored.Quantized.Codebook, "in bytes")
	}
	return wrong
}

func pack(t testing.TB, s *Set, stored checkpoint.Matrix) *Matrix {
	m, err := s.Pack(stored, func(n int) ([]byte, error) { return team.Take[byte](new(team.Scratch), n), nil })
	require.NoError(t, err)
	return m
}

func times(m *Matrix, x [][]float32) (y [][]float32) {
	var rows []matmul.Row
	for i, in := range x {
		y = append(y, make([]float32, m.Out))
		rows = append(rows, matmul.Row{In: in, Out: y[i]})
	}
	matmul.NewDriver(team.Borrow(1)).Multiply(matmul.Product{Weights: m, Rows: rows})
	return y
}

func relativeError(want, got []float32) float64 {
	var difference, size float64
	for i, w := range want {
		difference, size = difference+math.Pow(float64(got[i]-w), 2), size+math.Pow(float64(w), 2)
	}
	return math.Sqrt(difference / size)
}

func normals(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func randomTrellis(in, out int, codebook exl3.Codebook, rate exl3.Rate) checkpoint.Matrix {
	random := rand.New(rand.NewPCG(1, uint64(rate)))
	layer := &exl3.Layer{Rate: rate, Codebook: codebook, U: normals(random, exl3.Pad(in)), V: normals(random, exl3.Pad(out))}
	trellis := make([]byte, layer.TrellisBytes())
	_, _ = rand.NewChaCha8([32]byte{}).Read(trellis)
	return checkpoint.Matrix{In: in, Out: out, Quantized: layer, Data: section(trellis)}
}

// tolerance is that of a product, unless it is computed in bytes. The error of 4 bits themselves is about 0.07.
func tolerance(m *Matrix, otherwise float64) float64 {
	if m.stepInputs == byteInputs {
		return 0.02
	}
	return otherwise
}

func TestGoldenOutputs(t *testing.T) {
	layers := golden.Layers(t)
	eachSet(t, func(t *testing.T, s *Set) {
		worst := 0.0
		for _, layer := range layers {
			m := pack(t, s, layer.Matrix)
			if misemulated(t, m, layer.Matrix) {
				continue
			}
			// These reach fused kernels, and a whole group of rows with some left over.
			for _, rows := range []int{1, 2, 11} {
				for first := range layer.X {
					var x [][]float32
					for i := range rows {
						x = append(x, layer.X[(first+i)%len(layer.X)])
					}
					for i, y := range times(m, x) {
						e := relativeError(layer.Y[(first+i)%len(layer.X)], y)
						require.Less(t, e, tolerance(m, 2e-3), "%s, row %d of %d", layer.Name, i, rows)
						worst = max(worst, e)
					}
				}
			}
		}
		t.Logf("the worst error in %d layers is %.1e", len(layers), worst)
	})
}

// TestPackedTilesDecodeToTheGoldenMatrix reads the matrix back through each set's own layout and decoder.
func TestPackedTilesDecodeToTheGoldenMatrix(t *testing.T) {
	layers := golden.Layers(t)
	eachSet(t, func(t *testing.T, s *Set) {
		expanded := team.Take[byte](new(team.Scratch), expandedBytes)
		for _, layer := range layers {
			m, worst, squares := pack(t, s, layer.Matrix), 0.0, 0.0
			if misemulated(t, m, layer.Matrix) {
				continue
			}
			for first := 0; first < m.outputs; first += s.panel {
				for top := 0; top < m.inputs; top += exl3.Block {
					m.expand(&expanded[0], &m.data[m.offset(top, first)], exl3.Block/m.stepInputs)
					for i := range exl3.Block * s.panel {
						row, column := i/s.panel, i%s.panel
						got, lane := team.View[float32](expanded)[i], column/8%2*(s.panel/2)+column/16*8+column%8
						switch m.stepInputs {
						case byteInputs:
							got = float32(expanded[4*((row/32*8+row%16/2)*s.panel+lane)+row/16%2*2+row%2])*m.form.slope + m.form.offset
						case 2:
							got = float32(team.View[int16](expanded)[2*((row/32*16+row%16)*s.panel+lane)+row/16%2])*m.form.slope + m.form.offset
						}
						miss := float64(got - layer.Inner[(top+row)*m.outputs+first+column])
						worst, squares = max(worst, math.Abs(miss)), squares+miss*miss
					}
				}
			}
			switch {
			case s == Portable:
				require.Zero(t, worst, layer.Name)
			case m.stepInputs == byteInputs:
				require.Less(t, worst, 2*float64(m.form.slope), layer.Name)
				require.Less(t, math.Sqrt(squares/float64(len(layer.Inner))), 0.45*float64(m.form.slope), layer.Name)
			default:
				// Integers skip the rounding to half precision, whose step near 4 is 1/512, and have that step themselves.
				require.Less(t, worst, 2.0/512, layer.Name)
			}
		}
	})
}

// A bias would be gathered by the transform into one output of each strip.
func TestByteWeightsAreUnbiased(t *testing.T) {
	s, err := Choose("avx512vbmi")
	if err != nil {
		t.Skip(err)
	}
	const in, out = 512, 1024
	expanded := team.Take[byte](new(team.Scratch), expandedBytes)
	for _, codebook := range exl3.Codebooks {
		stored := randomTrellis(in, out, codebook, exl3.Bits(4))
		m, bias := pack(t, s, stored), 0.0
		if misemulated(t, m, stored) {
			continue
		}
		for first := 0; first < out; first += s.panel {
			m.expand(&expanded[0], &m.data[m.offset(0, first)], m.chunkSteps())
			for _, weight := range expanded[:in*s.panel] {
				bias += float64(weight)*float64(m.form.slope) + float64(m.form.offset)
			}
		}
		for _, weight := range stored.Quantized.Inner(golden.Bytes(t, stored.Data)) {
			bias -= float64(weight)
		}
		require.InDelta(t, 0, bias/(in*out), 1e-4, codebook)
	}
}

func exactly(weight func(in, out int) float32, x, bias []float32) []float32 {
	y := slices.Clone(bias)
	for out := range y {
		var sum float64
		for in, value := range x {
			sum += float64(value) * float64(weight(in, out))
		}
		y[out] += float32(sum)
	}
	return y
}

func TestAnyShapeAndNumberOfRows(t *testing.T) {
	const in, out = 651, 141 // Several chunks and strips, and neither whole.
	random := rand.New(rand.NewPCG(3, 4))
	x, bias := slices.Collect(slices.Chunk(normals(random, 17*in), in)), normals(random, out)
	check := func(name string, stored checkpoint.Matrix, weight func(in, out int) float32, bound float64) {
		var want [][]float32
		for _, row := range x {
			want = append(want, exactly(weight, row, bias))
		}
		stored.Bias = bias
		t.Run(name, func(t *testing.T) {
			eachSet(t, func(t *testing.T, s *Set) {
				m := pack(t, s, stored)
				if misemulated(t, m, stored) {
					t.Skip("the emulated processor computes this kernel wrongly")
				}
				for rows := 1; rows <= len(x) && (s != Portable || rows <= 2); rows++ {
					for i, y := range times(m, x[:rows]) {
						require.Less(t, relativeError(want[i], y), tolerance(m, bound), "row %d of %d", i, rows)
						require.True(t, slices.Equal(times(m, x[i:i+1])[0], y), "row %d of %d is not as it is alone", i, rows)
					}
				}
				if stored.Quantized == nil {
					embedding := make([]float32, in)
					m.Row(embedding, out-2, 3)
					for i, got := range embedding {
						require.Equal(t, 3*weight(i, out-2), got)
					}
				}
			})
		})
	}
	for _, codebook := range exl3.Codebooks {
		stored := randomTrellis(in, out, codebook, exl3.Bits(3))
		w := stored.Quantized.Weights(golden.Bytes(t, stored.Data))
		check(codebook.String(), stored, func(i, o int) float32 { return w[i*exl3.Pad(out)+o] }, 1.5e-3)
	}
	for dtype := range hf.Floats {
		const storedIn = in + 5
		data := hf.EncodeFloats(dtype, normals(random, storedIn*(out+3)))
		w := checkpoint.DecodeFloats(dtype, data)
		stored := checkpoint.Matrix{In: in, Out: out, DType: dtype, StoredIn: storedIn, Data: section(data)}
		check(dtype, stored, func(i, o int) float32 { return w[o*storedIn+i] }, 2e-6)
	}
}

func TestMXFP4KeepsItsSizeAndGivesTheBitsOfBF16(t *testing.T) {
	const in, out = 21 * hf.MXFP4Block, 141
	random, codes, scales := rand.New(rand.NewPCG(5, 6)), make([]byte, out*in/2), make([]byte, out*in/hf.MXFP4Block)
	_, _ = rand.NewChaCha8([32]byte{}).Read(codes)
	for i := range scales {
		scales[i] = byte(120 + random.IntN(10))
	}
	blocks, x := &hf.MXFP4{Codes: section(codes), Scales: section(scales)}, slices.Collect(slices.Chunk(normals(random, 11*in), in))
	stored := checkpoint.Matrix{In: in, Out: out, DType: "BF16", StoredIn: in, Data: blocks.BF16(), Bias: normals(random, out)}
	eachSet(t, func(t *testing.T, s *Set) {
		kept := stored
		kept.MXFP4 = blocks
		wide, narrow := pack(t, s, stored), pack(t, s, kept)
		require.Len(t, narrow.data, len(wide.data)*17/64)
		for _, rows := range []int{1, 2, len(x)} {
			require.Equal(t, times(wide, x[:rows]), times(narrow, x[:rows]), "%d rows", rows)
		}
	})
}

func TestIntegerSumsCannotOverflow(t *testing.T) {
	for codebook, form := range integerForms {
		for _, value := range codebook.Values() {
			weight := math.Abs(float64((value - form.offset) / form.slope))
			if (weight+0.4)*float64(form.limit)*exl3.Block > math.MaxInt32 {
				require.Fail(t, "overflow", "%s has the weight %v", codebook, weight)
			}
		}
	}
}

func TestExtremeInputs(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		m := pack(t, s, randomTrellis(128, 128, exl3.Mul1, exl3.Bits(4)))
		x := make([]float32, 128)
		for _, y := range times(m, [][]float32{x})[0] {
			require.Zero(t, y)
		}
		x[5] = float32(math.NaN())
		require.True(t, math.IsNaN(float64(times(m, [][]float32{x})[0][9])), "a fault must not pass for a number")
	})
}

// BenchmarkProduct streams more weights than any cache holds, on one thread.
func BenchmarkProduct(b *testing.B) {
	for _, s := range Available() {
		b.Run(s.Name, func(b *testing.B) { benchmarkProduct(b, s) })
	}
}

func benchmarkProduct(b *testing.B, s *Set) {
	const in, out = 4096, 4096
	for _, codebook := range exl3.Codebooks {
		var matrices []*Matrix
		for stored := randomTrellis(in, out, codebook, exl3.Bits(4)); len(matrices) < 16; {
			matrices = append(matrices, pack(b, s, stored))
		}
		for _, rows := range []int{1, 2, 3, 4, 8, 32, 256} {
			b.Run(fmt.Sprintf("%s/%d", codebook, rows), func(b *testing.B) {
				driver, x, tile := matmul.NewDriver(team.Borrow(1)), normals(rand.New(rand.NewPCG(1, 1)), in), make([]matmul.Row, rows)
				for i := range tile {
					tile[i] = matmul.Row{In: x, Out: make([]float32, out)}
				}
				for i := 0; b.Loop(); i++ {
					driver.Multiply(matmul.Product{Weights: matrices[i%len(matrices)], Rows: tile})
				}
				b.ReportMetric(float64(b.N*rows)*in*out/float64(b.Elapsed().Nanoseconds()), "GMAC/s")
			})
		}
	}
}
