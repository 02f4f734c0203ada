package openai

import (
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
)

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

// newUsage is nil if the engine could not count.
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
