package openai

import (
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
)

// ListModels answers with the caller's models, presets and aliases, and loads none.
func ListModels(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		models := service.Entries(wire.ExchangeOf(c).Caller)
		cards := make([]gin.H, len(models))
		for i, d := range pool.DescribeAll(models) {
			cards[i] = cardFor(c, models[i], d)
		}
		// States of different moments could show both sides of a swap as loaded.
		states, _ := service.Snapshot(models...)
		for i, s := range states {
			cards[i]["status"] = s.State
		}
		c.PureJSON(http.StatusOK, gin.H{"object": "list", "data": cards, "has_more": false})
	}
}

func getModel(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		name := strings.TrimPrefix(c.Param("id"), "/")
		if name == "" {
			ListModels(service)(c)
		} else if m, err := service.Find(wire.ExchangeOf(c).Caller, name); err != nil {
			wire.Fail(c, err)
		} else {
			c.PureJSON(http.StatusOK, cardFor(c, m, m.Describe()))
		}
	}
}

// cardFor adds why a model cannot be served, in full only for an admin.
func cardFor(c *gin.Context, m *pool.Model, d pool.Description) gin.H {
	card := ModelCard(m, d)
	if d.Err != nil && wire.ExchangeOf(c).Caller.Admin {
		card["error"] = d.Err.Error()
	} else if d.Err != nil {
		card["error"] = d.Err.Summary
	}
	return card
}

// ModelCard is a model's entry, with the keys that OpenAI's and Anthropic's clients read, and the context
// length under each server's name for it. What is unknown is left out.
func ModelCard(m *pool.Model, d pool.Description) gin.H {
	card := gin.H{
		"id": m.ID, "object": "model", "created": m.Created().Unix(), "owned_by": "tacho",
		"type": "model", "display_name": m.ID, "created_at": m.Created().UTC().Format(time.RFC3339),
		"aliases": append([]string{}, m.Config.Aliases...), "status": m.State(),
	}
	if m.ID != m.Name {
		card["parent"] = m.Name
	}
	if engine := m.Engine(); engine != "" {
		card["engine"] = engine
	}
	if d.Context > 0 {
		card["context_length"], card["max_model_len"], card["max_input_tokens"] = d.Context, d.Context, d.Context
		card["meta"] = gin.H{"n_ctx": d.Context}
	}
	if d.Inspected {
		able := d.Abilities
		abilities := gin.H{
			"chat": able.Chat || d.ChatTemplate != "", "token_prompts": able.TokenPrompts, "tokenize": able.Tokenizer,
			"logprobs": able.Logprobs, "logit_bias": able.LogitBias, "ignore_eos": able.IgnoreEOS, "draft": able.Draft,
			"score": able.Scorer, "constraints": able.Constraints, "images": able.Images,
			"embed": able.Embedder, "rerank": able.Reranker, "infill": d.CanInfill(),
		}
		if skills, known := d.Skills.Get(); known {
			abilities["tools"], abilities["taught_tools"], abilities["reasoning"] = skills.Tools, skills.TaughtTools, skills.Reasoning
			// The first is Mistral's name, and the others are Anthropic's.
			card["capabilities"] = gin.H{
				"function_calling": skills.Tools, "thinking": gin.H{"supported": skills.Reasoning}, "image_input": gin.H{"supported": able.Images},
			}
		}
		card["abilities"] = abilities
	}
	return card
}
