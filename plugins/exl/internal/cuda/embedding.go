package cuda

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// embedding is an embedding table. It stays in RAM, since a step needs only a few rows. It keeps its stored type,
// outside Go's heap.
type embedding struct {
	data  []byte
	float hf.Float
	width int
	// values is a lookup table from 16-bit floats to float32. Speed matters, since the cards wait while a batch is embedded.
	values *[1 << 16]float32
}

func loadEmbedding(stored cpu.Source, linear model.Linear) (e embedding, err error) {
	matrix, err := stored.Matrix(linear)
	if err != nil {
		return e, err
	}
	e.float, e.width = hf.Floats[matrix.DType], matrix.StoredIn
	if e.float.Bytes == 2 {
		e.values = new([1 << 16]float32)
		for bits := range e.values {
			e.values[bits] = e.float.Decode(binary.LittleEndian.AppendUint16(nil, uint16(bits)))
		}
	}
	size := matrix.Out * e.width * e.float.Bytes
	if e.data, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
		return e, sdk.Errorf(sdk.Unavailable, "no memory for the %d MB of %s: %v", size>>20, linear.Name, err)
	}
	if _, err := matrix.Data.ReadAt(e.data, 0); err != nil {
		e.free()
		return e, hf.FileError(matrix.Path, err)
	}
	return e, nil
}

func (e embedding) free() { _ = unix.Munmap(e.data) }

// read fills dst from a token's embedding, starting at element first, and scales it by factor.
func (e embedding) read(dst []float32, id int32, first int, factor float32) {
	stored := e.data[(int(id)*e.width+first)*e.float.Bytes:]
	for i := range dst {
		if e.values != nil {
			dst[i] = e.values[binary.LittleEndian.Uint16(stored[2*i:])] * factor
		} else {
			dst[i] = e.float.Decode(stored[i*e.float.Bytes:]) * factor
		}
	}
}

// layerInputsWidth returns the total width of a token's per-layer inputs, each padded.
func layerInputsWidth(m *model.Model) int {
	if m.PerLayer == nil {
		return 0
	}
	return len(m.Layers) * exl3.Pad(m.PerLayer.Width)
}

func (m *Model) embed(spans []sched.Span) {
	hidden, inputs := m.hidden, m.layerInputs
	for _, span := range spans {
		for _, id := range span.Tokens {
			m.embeddings[0].read(hidden[:m.Hidden], id, 0, m.EmbeddingScale)
			clear(hidden[m.Hidden:exl3.Pad(m.Hidden)])
			hidden = hidden[exl3.Pad(m.Hidden):]
			for i := 0; m.PerLayer != nil && i < len(m.Layers); i++ {
				width := m.PerLayer.Width
				m.embeddings[1].read(inputs[:width], id, i*width, float32(math.Sqrt(float64(width))))
				inputs = inputs[exl3.Pad(width):]
			}
		}
	}
}
