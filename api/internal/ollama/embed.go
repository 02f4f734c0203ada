package ollama

import (
	"cmp"
	"math"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// embedRoute reads a route's inputs into the request. It returns a function that converts the reply to that route's shape.
type embedRoute func(wire.Object, *infer.EmbedRequest) func(embedReply) any

func embed(service *infer.Service, read embedRoute) gin.HandlerFunc {
	return func(c *gin.Context) {
		body := readBody(c)
		call := wire.ExchangeOf(c).Call
		wire.ReadPriority(body, &call)
		r := &infer.EmbedRequest{
			Model: body.Get("model").Text(), Truncate: body.Get("truncate").BoolOr(true), Dimensions: body.Get("dimensions").Int(0, math.MaxInt32).Or(0),
		}
		shape := read(body, r)
		reply, err := embedReply{Model: r.Model, Embeddings: [][]float32{}}, body.Err()
		switch {
		case err != nil:
			wire.Reject(service, call, body, err)
		case len(r.Inputs) == 0:
			_, err = loadOrUnload(c, service, r.Model)
		default:
			var receipt infer.Receipt
			reply.Embeddings, receipt, err = service.Embed(c.Request.Context(), call, r)
			counts := receipt.Figures.Ollama(receipt.Duration)
			reply.Model, reply.Timings = cmp.Or(r.Model, receipt.Model), receipt.Figures.Report()
			reply.Total, reply.Load, reply.Prompt = &counts.Total, &counts.Load, counts.Prompt
		}
		if err != nil {
			wire.Fail(c, err)
			return
		}
		wire.Succeed(c, shape(reply))
	}
}

func readEmbed(body wire.Object, r *infer.EmbedRequest) func(embedReply) any {
	add := func(v wire.Value) { r.Inputs = append(r.Inputs, sdk.Part{Text: v.Required().Text()}) }
	if input := body.Get("input"); input.IsList() {
		input.Each(wire.MaxInputs, add)
	} else if !input.IsBlank() {
		add(input)
	}
	return func(reply embedReply) any { return reply }
}

func readEmbeddings(body wire.Object, r *infer.EmbedRequest) func(embedReply) any {
	if text := body.Get("prompt").Text(); text != "" {
		r.Inputs = []sdk.Part{{Text: text}}
	}
	return func(reply embedReply) any {
		return embeddingsReply{append(reply.Embeddings, []float32{})[0], reply.Timings}
	}
}
