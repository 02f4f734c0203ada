package matmul

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
)

// problem returns the weights' values beside it. With extreme, every product is as large as it can be.
func problem(format Format, rows, outputs, depth int, extreme bool) (*Problem, []float64) {
	random, blocks := rand.New(rand.NewPCG(uint64(rows), 1)), depth/blockSize
	p := &Problem{
		Rows: rows, Columns: outputs, Depth: depth, Format: format,
		In: make([]float32, rows*depth), Out: make([]float32, rows*outputs), Weights: make([]byte, outputs*blocks*format.blockBytes()),
	}
	for i := range p.In {
		if p.In[i] = 3; !extreme {
			p.In[i] = float32(random.NormFloat64() * float64(i/blockSize%3)) // A third of the blocks are zeros.
		}
	}
	values := make([]float64, outputs*depth)
	for i := range values {
		column, block, k := i/depth, i%depth/blockSize, i%blockSize
		scale := float16.Fromfloat32(float32((column*7+block*3)%11-5) / 64)
		q := map[bool][2]int{true: {7, 127}, false: {random.IntN(16) - 8, random.IntN(255) - 127}}[extreme][format]
		values[i] = float64(scale.Float32()) * float64(q)
		if format == Q8 {
			at := p.Weights[(column*blocks+block)*34:]
			binary.LittleEndian.PutUint16(at, scale.Bits())
			at[2+k] = byte(q)
			continue
		}
		at := p.Weights[(column/8*blocks+block)*144:]
		binary.LittleEndian.PutUint16(at[column%8*2:], scale.Bits())
		at[16+k%16/8*64+column%8*8+k%8] |= byte(q) & 15 << (k / 16 * 4)
	}
	return p, values
}

func rounded(in []float32) (out []float64) {
	for ; len(in) > 0; in = in[blockSize:] {
		var most float32 = 1e-30
		for _, x := range in[:blockSize] {
			most = max(most, x, -x)
		}
		for _, x := range in[:blockSize] {
			out = append(out, math.RoundToEven(float64(x*(127/most)))*float64(most)/127)
		}
	}
	return out
}

func TestMatchesTheDefinition(t *testing.T) {
	if !Supports(8, blockSize) {
		t.Skip("this processor has no AVX2")
	}
	for _, format := range []Format{Q4x8, Q8} {
		// Where there are wide kernels, 48 columns take them.
		for _, shape := range [][2]int{{1, 24}, {5, 24}, {37, 24}, {1, 48}, {5, 48}, {37, 48}} {
			rows := shape[0]
			p, weights := problem(format, rows, shape[1], 160, rows == 5)
			for share := range 4 {
				p.Solve(share, 4)
			}
			in := rounded(p.In)
			for i, got := range p.Out {
				want := 0.0
				for k := range p.Depth {
					want += in[i/p.Columns*p.Depth+k] * weights[i%p.Columns*p.Depth+k]
				}
				require.InDelta(t, want, got, 1e-3, "format %d, %d rows, output %d", format, rows, i)
			}
		}
	}
}

func BenchmarkSolve(b *testing.B) {
	for _, format := range []Format{Q4x8, Q8} {
		p, _ := problem(format, 64, 1024, 2048, true)
		for _, rows := range []int{1, 4, 64} {
			b.Run(fmt.Sprint("format ", format, ", rows ", rows), func(b *testing.B) {
				for p.Rows = rows; b.Loop(); {
					p.Solve(0, 1)
				}
				b.ReportMetric(float64(b.N*rows*p.Columns*p.Depth)/float64(b.Elapsed().Nanoseconds()), "GMAC/s")
			})
		}
	}
}
