package cuda

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"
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
	switch {
	case m.Quantized != nil:
		return int(m.Quantized.Rate)
	case m.MXFP4 != nil:
		return mxfp4Rate
	}
	return plainRate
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
	var codes, exponents []byte
	var err error
	if q := m.Quantized; q != nil {
		codes, p.u = make([]byte, q.TrellisBytes()), q.U
		_, err = m.Data.ReadAt(codes, 0)
		copy(p.v, q.V[:m.Out])
	} else if m.MXFP4 != nil {
		codes, exponents = make([]byte, m.Out*m.In/2), make([]byte, m.Out*m.In/hf.MXFP4Block)
		if _, err = m.MXFP4.Codes.ReadAt(codes, 0); err == nil {
			_, err = m.MXFP4.Scales.ReadAt(exponents, 0)
		}
	}
	if err != nil {
		return p, hf.FileError(m.Path, err)
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	strips := len(p.v) / stripOutputs
	size := len(p.words) / strips
	for strip := range strips {
		group.Go(func() error {
			switch words := p.words[strip*size:][:size]; rateOf(m) {
			case plainRate:
				return packPlain(words, p.v, m, strip)
			case mxfp4Rate:
				for output, blocks := strip*stripOutputs, m.In/hf.MXFP4Block; output < min((strip+1)*stripOutputs, m.Out); output++ {
					p.v[output] = packMXFP4(words, codes[output*m.In/2:][:m.In/2], exponents[output*blocks:][:blocks], output%stripOutputs)
				}
			default:
				packTrellis(words, codes, m.Quantized, strip)
			}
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

// packMXFP4 writes one output's codes into its strip. It returns the output's scale. The scales of its blocks are
// stored relative to that.
func packMXFP4(words []uint32, codes, exponents []byte, output int) float32 {
	const blockBytes, topExponent = hf.MXFP4Block / 2, 30 // the largest of a finite fp16
	largest := 0
	for block, exponent := range exponents {
		// A block of zeros may have any exponent.
		if slices.ContainsFunc(codes[block*blockBytes:][:blockBytes], func(pair byte) bool { return pair&0x77 != 0 }) {
			largest = max(largest, int(exponent))
		}
	}
	for i, pair := range codes {
		unit := words[i/(unitInputs/2)*32*mxfp4Rate:]
		lane, fragment, register := pairPlace(output, i%(unitInputs/2))
		unit[wordPlace(mxfp4Rate, lane, fragment)] |= (uint32(pair&15) | uint32(pair>>4)<<16) << (4 * register)
		if i%8 == 0 { // A lane has eight pairs of each of its outputs.
			exponent := min(max(int(exponents[i/blockBytes])-largest+topExponent, 0), topExponent)
			unit[wordPlace(mxfp4Rate, lane, mxfp4Rate-1)] |= uint32(exponent) << 2 << (8 * (fragment/4*2 + register%2))
		}
	}
	// The kernels give a code 2^−14 of its value, and the largest block the scale 2^15.
	return float32(math.Ldexp(1, largest-127-1))
}

// pairPlace finds an output's weights for a pair of inputs among a unit's fragments.
func pairPlace(output, pair int) (lane, fragment, register int) {
	return output&16 + output&6*2 + pair/8, output%2*4 + pair%4, pair/4%2*2 + output/8%2
}

// plainPlaces maps each output and pair of inputs to its word in a plain unit.
var plainPlaces = sync.OnceValue(func() *[stripOutputs][unitInputs / 2]int {
	places := new([stripOutputs][unitInputs / 2]int)
	for output := range places {
		for pair := range places[output] {
			lane, fragment, register := pairPlace(output, pair)
			places[output][pair] = wordPlace(plainRate, lane, 4*fragment+register)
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
