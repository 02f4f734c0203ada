package llamacpp

import (
	"cmp"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func readInfill(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	r := wire.ReadCommon(body)
	r.Infill = &infer.Infill{
		Prefix: body.Get("input_prefix").Required().Text(), Suffix: body.Get("input_suffix").Required().Text(),
		Line: body.Get("prompt").Text(), Window: true,
	}
	body.Get("input_extra").Each(wire.MaxParts, func(item wire.Value) {
		chunk := item.Required().Object()
		file := sdk.InfillFile{Name: cmp.Or(chunk.Get("filename").Text(), "tmp"), Text: chunk.Get("text").Required().Text()}
		r.Infill.Files = append(r.Infill.Files, file)
	})
	return r, newEncoder(body, r, meta)
}
