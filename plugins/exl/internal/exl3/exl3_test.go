package exl3_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/exl3/golden"
)

func requireSameBits(t *testing.T, want, got []float32) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		if math.Float32bits(want[i]) != math.Float32bits(got[i]) {
			t.Fatalf("element %d is %g, not %g", i, got[i], want[i])
		}
	}
}

func TestCodebooks(t *testing.T) {
	w := golden.Open(t, "codebooks")
	for _, c := range exl3.Codebooks {
		requireSameBits(t, golden.Floats(t, w.Tensors[c.String()]), c.Values()[:])
	}
}

func TestStates(t *testing.T) {
	for _, c := range exl3.Codebooks {
		w := golden.Open(t, "layers-"+c.String())
		for k := 1; k <= 8; k++ {
			name, rate := fmt.Sprint("k", k), exl3.Bits(k)
			var want, got [2][exl3.TileSize]uint16
			require.NoError(t, binary.Read(w.Tensors[name+".states"].Data, binary.LittleEndian, &want))
			trellis := golden.Bytes(t, w.Tensors[name+".trellis"].Data)
			rate.States(&got[0], trellis)
			rate.States(&got[1], trellis[rate.TileBytes():])
			require.Equal(t, want, got, "%s %s", c, name)
		}
	}
}

func TestLayers(t *testing.T) {
	layers := golden.Layers(t)
	require.Len(t, layers, 3*8+4+1)
	for _, l := range layers {
		t.Run(l.Name, func(t *testing.T) {
			m, trellis := l.Matrix, golden.Bytes(t, l.Matrix.Data)
			require.Len(t, trellis, m.Quantized.TrellisBytes())
			requireSameBits(t, l.Inner, m.Quantized.Inner(trellis))

			weights, err := m.Floats()
			require.NoError(t, err)
			require.NotEmpty(t, l.X)
			for row, x := range l.X {
				var off, size float64
				for j, want := range l.Y[row] {
					var y float64
					if m.Bias != nil {
						y = float64(m.Bias[j])
					}
					for i, w := range weights[j*m.In:][:m.In] {
						y += float64(x[i]) * float64(w)
					}
					off, size = math.Hypot(off, y-float64(want)), math.Hypot(size, float64(want))
				}
				require.Less(t, off/size, 5e-4, "row %d", row) // exllamav3 rounds its transformed input
			}
		})
	}
}

func TestPackUndoesStates(t *testing.T) {
	for _, rate := range exl3.Mul1.Rates() {
		want, got := make([]byte, rate.TileBytes()), make([]byte, rate.TileBytes())
		for i := range want {
			want[i] = byte(i*i + 37*i + 11)
		}
		var states [exl3.TileSize]uint16
		rate.States(&states, want)
		rate.Pack(got, &states)
		require.Equal(t, want, got, "%s bits", rate)
	}
}
