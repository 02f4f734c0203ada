// Package tabby is tabbyAPI's own routes for models and tokens.
package tabby

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/openai"
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service) {
	router.GET("/v1/model", wire.Describe(service, modelCard))
	router.GET("/v1/model/list", openai.ListModels(service))
	router.POST("/v1/token/encode", wire.Query(service, encode))
	router.POST("/v1/token/decode", wire.Query(service, decode))
}

func modelCard(m *pool.Model, d pool.Description) any {
	card := openai.ModelCard(m, d)
	card["parameters"] = gin.H{
		"max_seq_len": wire.Known(d.Context), "max_batch_size": wire.Known(d.Parallel),
		"prompt_template_content": d.ChatTemplate, "use_vision": d.Abilities.Images,
	}
	return card
}

// encode takes a string, or messages to render.
func encode(body wire.Object) wire.Answer {
	var (
		conversation *sdk.Chat
		text         string
	)
	if body.Get("text").Required().IsList() {
		conversation = openai.ReadChat(body, "text")
	} else {
		text = body.Get("text").Text()
	}
	bos, control := body.Get("add_bos_token").BoolOr(true), body.Get("encode_special_tokens").BoolOr(true)
	return func(ctx context.Context, v *infer.Vocabulary) (_ any, err error) {
		prompt := v.Parse(text, bos, control)
		if conversation != nil {
			if prompt, err = v.Render(conversation); err != nil {
				return nil, err
			}
		}
		ids, err := v.Tokenize(ctx, prompt)
		return gin.H{"tokens": ids, "length": len(ids)}, err
	}
}

func decode(body wire.Object) wire.Answer {
	ids, control := wire.ReadTokens(body.Get("tokens")), body.Get("decode_special_tokens").BoolOr(true)
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		text, err := v.Text(ctx, ids, control)
		return gin.H{"text": text}, err
	}
}
