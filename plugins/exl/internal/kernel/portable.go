package kernel

import (
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

const portablePanel = exl3.Side

func portableProducts() products {
	p := products{panel: portablePanel, trellis: map[coding]routines{}, plain: map[string]routines{}}
	for _, codebook := range exl3.Codebooks {
		for _, rate := range codebook.Rates() {
			c := coding{codebook, rate}
			p.trellis[c] = routines{expand: c.expand, multiply: multiplyPortably}
		}
	}
	for name, plain := range hf.Floats {
		p.plain[name] = routines{expand: plainType(plain).expand, multiply: multiplyPortably}
	}
	p.plain[model.MXFP4] = routines{expand: expandMXFP4Portably, multiply: multiplyPortably}
	return p
}

// expand undoes packTiles, and decodes each tile by the format's own definition.
func (c coding) expand(dst, weights *byte, steps int) {
	count, size := steps/exl3.Side, c.rate.TileBytes()
	tiles := team.View[[exl3.TileSize]float32](unsafe.Slice(dst, 4*count*exl3.TileSize))
	packed := team.View[uint16](unsafe.Slice(weights, count*size))
	var ring [exl3.TileSize / 2]uint16
	for i := range tiles {
		pair := packed[i/2*size+i%2:]
		for lane := range 8 {
			for vector := range int(c.rate) {
				ring[(lane*int(c.rate)+vector)^1] = pair[2*(8*vector+lane)]
			}
		}
		exl3.Layer{Rate: c.rate, Codebook: c.codebook}.DecodeTile(&tiles[i], team.View[byte](ring[:]))
	}
}

type plainType hf.Float

func (t plainType) expand(dst, weights *byte, steps int) {
	stored, floats := unsafe.Slice(weights, steps*portablePanel*t.Bytes), team.View[float32](unsafe.Slice(dst, 4*steps*portablePanel))
	for i := range floats {
		floats[i] = t.Decode(stored[i*t.Bytes:])
	}
}

func multiplyPortably(sums *float32, weights *byte, x, _ *float32, steps, rows int) {
	panel := team.View[[portablePanel]float32](unsafe.Slice(weights, 4*steps*portablePanel))
	allSums, inputs := unsafe.Slice(sums, (rows-1)*stripOutputs+portablePanel), unsafe.Slice(x, rows*chunkSteps)
	for row := range rows {
		for first := 0; first < portablePanel; first += 4 {
			sum := allSums[row*stripOutputs+first:][:4]
			a, b, c, d := sum[0], sum[1], sum[2], sum[3]
			for step, input := range inputs[row*chunkSteps:][:len(panel)] {
				w := panel[step][first:][:4]
				a, b, c, d = a+input*w[0], b+input*w[1], c+input*w[2], d+input*w[3]
			}
			sum[0], sum[1], sum[2], sum[3] = a, b, c, d
		}
	}
}
