// Package llamacpp serves the routes that are llama-server's own, such as /completion, /infill and /tokenize.
// Start at [Routes]. reply.go has the replies.
package llamacpp

import (
	"context"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/openai"
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
)

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service) {
	router.POST("/completion", wire.Generate(service, readCompletion))
	router.POST("/infill", wire.Generate(service, readInfill))
	router.POST("/tokenize", wire.Query(service, tokenize))
	router.POST("/detokenize", wire.Query(service, detokenize))
	router.POST("/apply-template", wire.Query(service, applyTemplate))
	router.GET("/props", wire.Describe(service, props))
	router.GET("/lora-adapters", wire.Describe(service, adapters))
}

func tokenize(body wire.Object) wire.Answer {
	text, bos := body.Get("content").Text(), body.Get("add_special").Bool()
	control, withPieces := body.Get("parse_special").BoolOr(true), body.Get("with_pieces").Bool()
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		ids, err := v.Tokenize(ctx, v.Parse(text, bos, control))
		if err != nil || !withPieces {
			return tokenized[int32]{ids}, err
		}
		spellings, err := v.Pieces(ctx, ids)
		pieces := make([]piece, len(spellings))
		for i, spelling := range spellings {
			if pieces[i] = (piece{ids[i], string(spelling)}); !utf8.Valid(spelling) {
				pieces[i].Piece = wire.ByteList(spelling)
			}
		}
		return tokenized[piece]{pieces}, err
	}
}

func detokenize(body wire.Object) wire.Answer {
	ids := wire.ReadTokens(body.Get("tokens"))
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		text, err := v.Text(ctx, ids, true)
		return detokenized{text}, err
	}
}

func applyTemplate(body wire.Object) wire.Answer {
	chat := openai.ReadChat(body, "messages")
	return func(_ context.Context, v *infer.Vocabulary) (any, error) {
		prompt, err := v.Render(chat)
		return rendered{v.Spell(prompt)}, err
	}
}

func props(m *pool.Model, d pool.Description) any {
	p := properties{
		TotalSlots: wire.NilIfZero(d.Parallel), ModelAlias: m.Name, ModelPath: m.Name,
		ChatTemplate: d.ChatTemplate, BOS: d.Vocab.BOS, EOS: d.Vocab.EOS, BuildInfo: "tacho",
	}
	p.Defaults.Context, p.Modalities.Vision = wire.NilIfZero(d.Context), d.Abilities.Images
	if features, known := d.Features.Get(); known {
		p.TemplateCaps = &templateCaps{Tools: features.Tools, ToolCalls: features.Tools}
	}
	return p
}

func adapters(m *pool.Model, d pool.Description) any {
	list := []adapter{}
	for id, name := range d.Adapters {
		scale := 0.0
		for _, a := range m.Config.Defaults.Adapters {
			if a.Name == name || a.Name == "" && a.ID == id {
				scale = a.Scale
			}
		}
		list = append(list, adapter{ID: id, Name: name, Path: name, Scale: scale})
	}
	return list
}
