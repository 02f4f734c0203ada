package openai

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
)

// envelope is a whole reply or a chunk, of a chat or a text completion.
type envelope struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Tier    string   `json:"service_tier,omitempty"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
	wire.Measurements
	Progress *report.Progress `json:"prompt_progress,omitempty"`
}

// choice has one of Message, Delta and Text.
type choice struct {
	Index   int      `json:"index"`
	Message *message `json:"message,omitempty"`
	Delta   *message `json:"delta,omitempty"`
	Text    *string  `json:"text,omitempty"`
	// Logprobs is null, a [chatLogprobs] or a [textLogprobs].
	Logprobs     any     `json:"logprobs"`
	FinishReason *string `json:"finish_reason"`
	// StopReason is vLLM's key for the stop string that matched.
	StopReason string `json:"stop_reason,omitempty"`
}

type message struct {
	Role string `json:"role,omitempty"`
	// Content is a string, or null in a message of calls alone. A chunk without text leaves it out.
	Content   any        `json:"content,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	Calls     []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id,omitempty"`
	Type     string `json:"type,omitempty"`
	Function struct {
		Name      string `json:"name,omitempty"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type chatLogprobs struct {
	Content []wire.TokenLogprob `json:"content"`
	// Refusal is always null.
	Refusal []wire.TokenLogprob `json:"refusal"`
}

// textLogprobs has OpenAI's parallel arrays, and the chat route's entries as llama-server sends them here.
type textLogprobs struct {
	Tokens        []string             `json:"tokens"`
	TokenLogprobs []*float64           `json:"token_logprobs"`
	TopLogprobs   []map[string]float64 `json:"top_logprobs"`
	TextOffset    []int                `json:"text_offset"`
	// Content leaves an echoed prompt out.
	Content []wire.TokenLogprob `json:"content"`
}

type usage struct {
	PromptTokens      int                `json:"prompt_tokens"`
	CompletionTokens  int                `json:"completion_tokens"`
	TotalTokens       int                `json:"total_tokens"`
	PromptDetails     *promptDetails     `json:"prompt_tokens_details,omitempty"`
	CompletionDetails *completionDetails `json:"completion_tokens_details,omitempty"`
	report.UsageExtras
}

type promptDetails struct {
	CachedTokens int `json:"cached_tokens"`
}

type completionDetails struct {
	Reasoning *int `json:"reasoning_tokens,omitempty"`
	Accepted  *int `json:"accepted_prediction_tokens,omitempty"`
	Rejected  *int `json:"rejected_prediction_tokens,omitempty"`
}

// newUsage returns nil if the engine could not count.
func newUsage(reply *infer.Reply) *usage {
	f := reply.Figures
	if !f.Known() {
		return nil
	}
	u := &usage{
		PromptTokens: f.Prompt, CompletionTokens: f.Completion, TotalTokens: f.Prompt + f.Completion,
		UsageExtras: f.Extras(reply.Duration),
	}
	if cached, ok := f.Cached.Get(); ok {
		u.PromptDetails = &promptDetails{cached}
	}
	var details completionDetails
	if reasoning, ok := f.Reasoning.Get(); ok {
		details.Reasoning, u.CompletionDetails = &reasoning, &details
	}
	if f.Drafted > 0 {
		details.Accepted, details.Rejected, u.CompletionDetails = new(f.Accepted), new(f.Drafted-f.Accepted), &details
	}
	return u
}
