// Package tabby serves tabbyAPI's own routes for models and tokens. tabbyAPI's completions are OpenAI's, in package openai.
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
	router.GET("/v1/model", wire.Describe(service, describe))
	router.GET("/v1/model/list", openai.ListModels(service))
	router.POST("/v1/token/encode", wire.Query(service, encode))
	router.POST("/v1/token/decode", wire.Query(service, decode))
}

type modelCard struct {
	openai.ModelCard
	Parameters parameters `json:"parameters"`
}

// parameters has null for a size that is unknown.
type parameters struct {
	MaxSeqLen    *int   `json:"max_seq_len"`
	MaxBatchSize *int   `json:"max_batch_size"`
	Template     string `json:"prompt_template_content"`
	UseVision    bool   `json:"use_vision"`
}

type encoded struct {
	Tokens []int32 `json:"tokens"`
	Length int     `json:"length"`
}

type decoded struct {
	Text string `json:"text"`
}

func describe(m *pool.Model, d pool.Description) any {
	return modelCard{openai.NewModelCard(m, d), parameters{
		MaxSeqLen: wire.NilIfZero(d.Context), MaxBatchSize: wire.NilIfZero(d.Parallel), Template: d.ChatTemplate, UseVision: d.Abilities.Images,
	}}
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
		return encoded{ids, len(ids)}, err
	}
}

func decode(body wire.Object) wire.Answer {
	ids, control := wire.ReadTokens(body.Get("tokens")), body.Get("decode_special_tokens").BoolOr(true)
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		text, err := v.Text(ctx, ids, control)
		return decoded{text}, err
	}
}
