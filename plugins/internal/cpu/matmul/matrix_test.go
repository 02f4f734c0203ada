package matmul

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// scalesAt has the offsets of a block's half-precision numbers.
var scalesAt = map[*Type][]int{
	Q4_0: {0}, Q4_1: {0, 2}, Q5_0: {0}, Q5_1: {0, 2}, Q8_0: {0}, IQ4NL: {0}, IQ4XS: {0}, Q4K: {0, 2}, Q5K: {0, 2}, Q6K: {208},
	Q2K: {80, 82}, Q3K: {108},
	F16: {0, 2, 4, 6, 8, 10, 12, 14},
}

// fillWeights takes the codes from code, and makes every float finite.
func fillWeights(kind *Type, data []byte, random *rand.Rand, code func() byte) {
	for i := range data {
		data[i] = code()
	}
	for block := range slices.Chunk(data, kind.Bytes) {
		for _, at := range scalesAt[kind] {
			binary.LittleEndian.PutUint16(block[at:], float16.Fromfloat32(float32(random.NormFloat64())).Bits())
		}
		switch kind {
		case MXFP4:
			block[0] = byte(120 + random.IntN(10))
		case BF16, F32:
			for weight := range slices.Chunk(block, kind.Bytes/kind.Weights) {
				weight[len(weight)-1] = 0x3e | weight[len(weight)-1]&0x81
			}
		}
	}
}

// guarded returns memory that is followed by an inaccessible page, as a file's last tensor may be.
func guarded(t *testing.T, size int) []byte {
	page := unix.Getpagesize()
	end := divideUp(size, page) * page
	memory, err := unix.Mmap(-1, 0, end+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[end:], unix.PROT_NONE))
	return memory[end-size : end]
}

func newRows(count, depth int, value func() float32) (rows [][]float32) {
	for range count {
		row := make([]float32, depth)
		for i := range row {
			row[i] = value()
		}
		rows = append(rows, row)
	}
	return rows
}

// product returns the bits of each row's outputs.
func product(m Matrix, set isa.Set, in [][]float32) (out [][]uint32) {
	m.Kernels = m.On(set)
	var rows []Row
	for _, x := range in {
		rows = append(rows, Row{x, slices.Repeat([]float32{7}, m.Columns+1)})
		out = append(out, team.View[uint32](rows[len(rows)-1].Out))
	}
	NewDriver(team.Borrow(1)).Multiply(Product{&m, rows})
	return out
}

func eachKernel(t *testing.T, test func(*testing.T, *Type, isa.Set)) {
	if isa.Best() == isa.Go {
		t.Skip("this processor runs none of the vector kernels")
	}
	for _, set := range isa.Available() {
		for _, kind := range Types {
			if set != isa.Go {
				t.Run(fmt.Sprint(set, "/", kind.Name), func(t *testing.T) {
					require.NotNil(t, kind.On(set).multiply)
					test(t, kind, set)
				})
			}
		}
	}
}

func TestKernelsGiveThePlainCodesBits(t *testing.T) {
	eachKernel(t, func(t *testing.T, kind *Type, set isa.Set) {
		random := rand.New(rand.NewPCG(1, 2))
		for _, c := range []struct{ rows, columns, blocks int }{{1, 53, 5}, {1, 17, 24}, {1, 16, 32}, {1, 16, 67}, {3, 37, 3}, {6, 83, 2}, {2, 3, 2}, {67, 16, 1}, {5, 0, 1}} {
			m := Matrix{kind.On(set), c.columns, c.blocks * kind.Weights, guarded(t, c.columns*c.blocks*kind.Bytes)}
			fillWeights(kind, m.Data, random, func() byte { return byte(random.Uint32()) })
			in := newRows(c.rows, m.Depth, func() float32 { return float32(random.NormFloat64() * random.ExpFloat64()) })
			if c.rows > 1 {
				clear(in[1][:kind.Weights])
			}
			require.Equal(t, product(m, isa.Go, in), product(m, set, in), "%+v", c)
		}
	})
}

func TestOddShapesAndMagnitudes(t *testing.T) {
	if testing.Short() {
		t.Skip("this is slow on an emulated processor")
	}
	eachKernel(t, func(t *testing.T, kind *Type, set isa.Set) {
		random := rand.New(rand.NewPCG(1, 2))
		for columns := 1; columns <= 50; columns++ {
			m := Matrix{kind.On(set), columns, kind.Weights, guarded(t, columns*kind.Bytes)}
			fillWeights(kind, m.Data, random, func() byte { return byte(random.Uint32()) })
			magnitude := []float64{1e-40, 1e-30, 1e25}[columns%3] // The first is subnormal.
			in := newRows(2, m.Depth, func() float32 { return float32(magnitude * random.NormFloat64()) })
			want := product(m, isa.Go, in)
			require.Equal(t, want, product(m, set, in), "%d columns", columns)
			require.Equal(t, want[:1], product(m, set, in[:1]), "%d columns, alone", columns)
		}
	})
}

// Each column repeats one byte, so some have every code at an end of its range.
func TestTheGreatestSumsDoNotOverflow(t *testing.T) {
	eachKernel(t, func(t *testing.T, kind *Type, set isa.Set) {
		codes := slices.Repeat([]byte{0x00, 0xff, 0x77, 0x88, 0x7f, 0x80, 0x0f, 0xf0}, 2)
		m, at := Matrix{kind.On(set), len(codes), kind.Weights, make([]byte, len(codes)*kind.Bytes)}, -1
		fillWeights(kind, m.Data, rand.New(rand.NewPCG(1, 2)), func() byte { at++; return codes[at/kind.Bytes] })
		in := [][]float32{slices.Repeat([]float32{1}, m.Depth), slices.Repeat([]float32{-1}, m.Depth)}
		// Each of these is at one of the limits of bound, and rounds away from 0.
		for _, pattern := range [][]float32{{67.5, 67.5}, {127, 0, 0, 0, 126.5, 0.501}, {31.51, 31.51, 0, 0, 31.51, 31.51, 0, 0, 31.51, 31.51, 0, 0, 31.51, 33.43}} {
			in = append(in, slices.Concat(pattern, make([]float32, m.Depth))[:m.Depth])
		}
		want := product(m, isa.Go, in)
		require.Equal(t, want, product(m, set, in))
		for i := range in {
			require.Equal(t, want[i], product(m, set, in[i:i+1])[0], "alone")
		}
	})
}

func TestANaNStaysInItsRow(t *testing.T) {
	eachKernel(t, func(t *testing.T, kind *Type, set isa.Set) {
		random := rand.New(rand.NewPCG(1, 2))
		m := Matrix{kind.On(set), 16, kind.Weights, make([]byte, 16*kind.Bytes)}
		fillWeights(kind, m.Data, random, func() byte { return byte(random.Uint32()) })
		in := newRows(2, m.Depth, random.Float32)
		in[0][5] = float32(math.NaN())
		out := product(m, set, in)
		require.True(t, math.IsNaN(float64(math.Float32frombits(out[0][0]))))
		require.Equal(t, product(m, set, in[1:])[0], out[1])
	})
}

func TestEveryExponentOfMXFP4(t *testing.T) {
	m := Matrix{MXFP4.On(isa.Go), 256, group, make([]byte, 256*MXFP4.Bytes)}
	for e := range 256 {
		m.Data[e*MXFP4.Bytes], m.Data[e*MXFP4.Bytes+2] = byte(e), 1
	}
	in := [][]float32{append([]float32{127, 1}, make([]float32, 30)...)}
	for _, set := range isa.Available() {
		for e, bits := range product(m, set, in)[0][:256] {
			require.Equal(t, math.Ldexp(1, e-128), float64(math.Float32frombits(bits)), set)
		}
	}
}

func TestFMARoundsOnce(t *testing.T) {
	// The first is a tie only after rounding to float64.
	for _, c := range [][3]float32{{1 + 0x1p-23, 0x1p-24 - 0x1p-47, 1 + 0x1p-23}, {3, 5, 7}, {-1 - 0x1p-23, 0x1p-24 - 0x1p-47, -1 - 0x1p-23}} {
		exact := new(big.Float).SetPrec(200).SetFloat64(float64(c[0]) * float64(c[1]))
		want, _ := exact.Add(exact, big.NewFloat(float64(c[2]))).Float32()
		require.Equal(t, want, fma(c[0], c[1], c[2]))
	}
}
