package embeddings

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func readEmbeddings(body wire.Object) answer {
	r := &infer.EmbedRequest{
		Model: body.Get("model").Text(), Inputs: readInputs(body.Get("input")),
		Dimensions: body.Get("dimensions").Int(1, math.MaxInt32).Or(0), Keys: wire.ReadVectorKeys(body),
	}
	format := body.Get("encoding_format")
	encoding := format.Text()
	if encoding != "" && encoding != "float" && encoding != "base64" {
		format.Fail("must be float or base64, not %.40q", encoding)
	}
	if dtype := body.Get("embed_dtype"); encoding == "base64" && dtype.IsSet() && dtype.Text() != "float32" {
		dtype.Unsupported("must be float32")
	}
	if order := body.Get("endianness"); encoding == "base64" && order.Text() == "big" {
		order.Unsupported("must be little or native")
	}
	return func(ctx context.Context, service *infer.Service, call infer.Call) (any, error) {
		vectors, receipt, err := service.Embed(ctx, call, r)
		if err != nil {
			return nil, err
		}
		data := make([]embedding, len(vectors))
		for i, vector := range vectors {
			if data[i] = (embedding{"embedding", i, vector}); encoding == "base64" {
				data[i].Embedding, _ = binary.Append(nil, binary.LittleEndian, vector) // It cannot fail on floats.
			}
		}
		return embeddingsReply{wire.NewList(data), newCost(receipt)}, nil
	}
}

// readInputs takes a string, an array of token ids, or an array of either.
func readInputs(v wire.Value) (inputs []sdk.Part) {
	if !v.IsList() || v.HoldsNumber() {
		return []sdk.Part{readInput(v)}
	}
	nonEmpty(v).Each(wire.MaxInputs, func(item wire.Value) { inputs = append(inputs, readInput(item)) })
	return inputs
}

func readInput(v wire.Value) sdk.Part {
	if nonEmpty(v).IsList() {
		return sdk.Part{Tokens: wire.ReadTokens(v)}
	}
	return sdk.Part{Text: v.Text()}
}
