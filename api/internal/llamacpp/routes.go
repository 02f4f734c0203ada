// Package llamacpp is llama-server's own routes.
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
			return gin.H{"tokens": ids}, err
		}
		pieces, err := v.Pieces(ctx, ids)
		type token struct {
			ID    int32 `json:"id"`
			Piece any   `json:"piece"`
		}
		tokens := make([]token, len(pieces))
		for i, piece := range pieces {
			if tokens[i] = (token{ids[i], string(piece)}); !utf8.Valid(piece) {
				tokens[i].Piece = wire.ByteList(piece)
			}
		}
		return gin.H{"tokens": tokens}, err
	}
}

func detokenize(body wire.Object) wire.Answer {
	ids := wire.ReadTokens(body.Get("tokens"))
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		text, err := v.Text(ctx, ids, true)
		return gin.H{"content": text}, err
	}
}

func applyTemplate(body wire.Object) wire.Answer {
	chat := openai.ReadChat(body, "messages")
	return func(_ context.Context, v *infer.Vocabulary) (any, error) {
		prompt, err := v.Render(chat)
		return gin.H{"prompt": v.Spell(prompt)}, err
	}
}

func props(m *pool.Model, d pool.Description) any {
	all := gin.H{
		"default_generation_settings": gin.H{"n_ctx": wire.Known(d.Context)},
		"total_slots":                 wire.Known(d.Parallel),
		"model_alias":                 m.Name,
		"model_path":                  m.Name,
		"chat_template":               d.ChatTemplate,
		"bos_token":                   d.Vocab.BOS,
		"eos_token":                   d.Vocab.EOS,
		"modalities":                  gin.H{"vision": d.Abilities.Images, "audio": false},
		"build_info":                  "tacho",
	}
	if skills, known := d.Skills.Get(); known {
		all["chat_template_caps"] = gin.H{"supports_tools": skills.Tools, "supports_tool_calls": skills.Tools}
	}
	return all
}

// adapters gives each the scale that a request has unless it sets lora.
func adapters(m *pool.Model, d pool.Description) any {
	list := []gin.H{}
	for id, name := range d.Adapters {
		scale := 0.0
		for _, a := range m.Config.Defaults.Adapters {
			if a.Name == name || a.Name == "" && a.ID == id {
				scale = a.Scale
			}
		}
		list = append(list, gin.H{"id": id, "name": name, "path": name, "scale": scale})
	}
	return list
}
