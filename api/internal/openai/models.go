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

type modelList struct {
	wire.List[ModelCard]
	// HasMore is Anthropic's key. The list is never cut into pages.
	HasMore bool `json:"has_more"`
}

// ModelCard describes a model with the keys that OpenAI's and Anthropic's clients read. What is unknown is left out.
type ModelCard struct {
	// These are OpenAI's keys.
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	// These are Anthropic's.
	Type        string `json:"type"`
	DisplayName string `json:"display_name"`
	CreatedAt   string `json:"created_at"`

	// Parent is the model behind a preset or an alias.
	Parent  string   `json:"parent,omitempty"`
	Aliases []string `json:"aliases"`
	Engine  string   `json:"engine,omitempty"`
	Status  string   `json:"status"`
	// Error says why the model cannot be served.
	Error string `json:"error,omitempty"`

	// These all hold the context length, under each server's name for it.
	ContextLength  int       `json:"context_length,omitempty"`
	MaxModelLen    int       `json:"max_model_len,omitempty"`
	MaxInputTokens int       `json:"max_input_tokens,omitempty"`
	Meta           modelMeta `json:"meta,omitzero"`

	Abilities    *abilities    `json:"abilities,omitempty"`
	Capabilities *capabilities `json:"capabilities,omitempty"`
}

type modelMeta struct {
	Context int `json:"n_ctx"`
}

type abilities struct {
	Chat         bool `json:"chat"`
	TokenPrompts bool `json:"token_prompts"`
	Tokenize     bool `json:"tokenize"`
	Logprobs     bool `json:"logprobs"`
	LogitBias    bool `json:"logit_bias"`
	IgnoreEOS    bool `json:"ignore_eos"`
	Draft        bool `json:"draft"`
	Score        bool `json:"score"`
	Constraints  bool `json:"constraints"`
	Images       bool `json:"images"`
	Embed        bool `json:"embed"`
	Rerank       bool `json:"rerank"`
	Infill       bool `json:"infill"`
	// These are known only if Tacho has the model's chat template.
	Tools        *bool `json:"tools,omitempty"`
	GenericTools *bool `json:"taught_tools,omitempty"`
	Reasoning    *bool `json:"reasoning,omitempty"`
}

// capabilities repeats some abilities. The first key is Mistral's, and the others are Anthropic's.
type capabilities struct {
	FunctionCalling bool    `json:"function_calling"`
	Thinking        support `json:"thinking"`
	ImageInput      support `json:"image_input"`
}

type support struct {
	Supported bool `json:"supported"`
}

// ListModels answers with the caller's models, presets and aliases, and loads none.
func ListModels(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		models := service.Entries(wire.ExchangeOf(c).Caller)
		cards := make([]ModelCard, len(models))
		for i, d := range pool.DescribeAll(models) {
			cards[i] = cardFor(c, models[i], d)
		}
		// Take all the states at one moment, or both models of a swap could show as loaded.
		states, _ := service.Snapshot(models...)
		for i, s := range states {
			cards[i].Status = s.State
		}
		c.PureJSON(http.StatusOK, modelList{List: wire.NewList(cards)})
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

// cardFor returns a model's card with the reason why it cannot be served, if any. Only an admin gets the details.
func cardFor(c *gin.Context, m *pool.Model, d pool.Description) ModelCard {
	card := NewModelCard(m, d)
	if d.Err != nil && wire.ExchangeOf(c).Caller.Admin {
		card.Error = d.Err.Error()
	} else if d.Err != nil {
		card.Error = d.Err.Summary
	}
	return card
}

// NewModelCard describes a model.
func NewModelCard(m *pool.Model, d pool.Description) ModelCard {
	card := ModelCard{
		ID: m.ID, Object: "model", Created: m.Created().Unix(), OwnedBy: "tacho",
		Type: "model", DisplayName: m.ID, CreatedAt: m.Created().UTC().Format(time.RFC3339),
		Aliases: append([]string{}, m.Config.Aliases...), Engine: m.Engine(), Status: m.State(),
		ContextLength: d.Context, MaxModelLen: d.Context, MaxInputTokens: d.Context, Meta: modelMeta{d.Context},
	}
	if m.ID != m.Name {
		card.Parent = m.Name
	}
	if !d.Inspected {
		return card
	}
	able := d.Abilities
	card.Abilities = &abilities{
		Chat: able.Chat || d.ChatTemplate != "", TokenPrompts: able.TokenPrompts, Tokenize: able.Tokenizer,
		Logprobs: able.Logprobs, LogitBias: able.LogitBias, IgnoreEOS: able.IgnoreEOS, Draft: able.Draft,
		Score: able.Scorer, Constraints: able.Constraints, Images: able.Images,
		Embed: able.Embedder, Rerank: able.Reranker, Infill: d.CanInfill(),
	}
	if features, known := d.Features.Get(); known {
		card.Abilities.Tools, card.Abilities.GenericTools, card.Abilities.Reasoning = &features.Tools, &features.GenericTools, &features.Reasoning
		card.Capabilities = &capabilities{FunctionCalling: features.Tools, Thinking: support{features.Reasoning}, ImageInput: support{able.Images}}
	}
	return card
}
