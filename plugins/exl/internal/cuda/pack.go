package cuda

import (
	"encoding/binary"
	"math"
	"runtime"
	"sync"

	"github.com/x448/float16"
	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// packed is a matrix in the units that kernels/unit.cuh describes.
type packed struct {
	words      []uint32
	u, v, bias []float32
}

func rateOf(m checkpoint.Matrix) int {
	if m.Quantized == nil {
		return plainRate
	}
	return int(m.Quantized.Rate)
}

func packedWords(m checkpoint.Matrix) int {
	return exl3.Pad(m.In) / unitInputs * exl3.Pad(m.Out) * rateOf(m)
}

func wordPlace(rate, lane, word int) int {
	if word < rate/4*4 {
		return word/4*128 + lane*4 + word%4
	}
	return word*32 + lane
}

func pack(m checkpoint.Matrix) (packed, error) {
	p := packed{words: make([]uint32, packedWords(m)), v: make([]float32, exl3.Pad(m.Out)), bias: padded(m.Bias)}
	var trellis []byte
	if q := m.Quantized; q != nil {
		trellis = make([]byte, q.TrellisBytes())
		if _, err := m.Data.ReadAt(trellis, 0); err != nil {
			return p, hf.FileError(m.Path, err)
		}
		p.u = q.U
		copy(p.v, q.V[:m.Out])
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	strips := len(p.v) / stripOutputs
	size := len(p.words) / strips
	for strip := range strips {
		group.Go(func() error {
			words := p.words[strip*size:][:size]
			if m.Quantized == nil {
				return packPlain(words, p.v, m, strip)
			}
			packTrellis(words, trellis, m.Quantized, strip)
			return nil
		})
	}
	return p, group.Wait()
}

func packTrellis(words []uint32, trellis []byte, q *exl3.Layer, strip int) {
	rate, tilesAcross := int(q.Rate), len(q.V)/exl3.Side
	for unit := range len(q.U) / unitInputs {
		for lane := range 32 {
			g, t := lane/4, lane%4
			quarter := trellis[((4*unit+t)*tilesAcross+2*strip+g/4)*q.Rate.TileBytes()+g%4*4*rate:]
			for word := range rate {
				words[unit*32*rate+wordPlace(rate, lane, word)] = binary.LittleEndian.Uint32(quarter[4*word:])
			}
		}
	}
}

// packPlain scales each output's weights by a power of two, which brings any BF16 into the range of fp16.
func packPlain(words []uint32, scales []float32, m checkpoint.Matrix, strip int) error {
	for output := strip * stripOutputs; output < min((strip+1)*stripOutputs, m.Out); output++ {
		row, err := m.Row(output)
		if err != nil {
			return err
		}
		var largest uint32
		for _, weight := range row {
			largest = max(largest, math.Float32bits(weight)&^(1<<31))
		}
		exponent := max(int(largest>>23)-127, -100) - 14
		scales[output] = float32(math.Ldexp(1, exponent))
		factor, places := 1/scales[output], &plainPlaces()[output%stripOutputs]
		for i, weight := range row {
			words[i/unitInputs*32*plainRate+places[i%unitInputs/2]] |= uint32(float16.Fromfloat32(weight*factor).Bits()) << (i % 2 * 16)
		}
	}
	return nil
}

// plainPlaces has the word of a plain unit for each output and pair of inputs.
var plainPlaces = sync.OnceValue(func() *[stripOutputs][unitInputs / 2]int {
	places := new([stripOutputs][unitInputs / 2]int)
	for output := range places {
		for pair := range places[output] {
			lane, fragment := output&16+output&6*2+pair/8, output%2*4+pair%4
			places[output][pair] = wordPlace(plainRate, lane, 4*fragment+pair/4%2*2+output/8%2)
		}
	}
	return places
})

// padded extends a vector with zeros to whole blocks.
func padded(values []float32) []float32 {
	whole := make([]float32, exl3.Pad(len(values)))
	copy(whole, values)
	return whole
}
