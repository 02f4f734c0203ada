package openai

import "github.com/tacho/tacho/core/report"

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
	Accepted int `json:"accepted_prediction_tokens"`
	Rejected int `json:"rejected_prediction_tokens"`
}

func newUsage(f report.Figures) *usage {
	u := &usage{
		PromptTokens: f.Prompt, CompletionTokens: f.Completion, TotalTokens: f.Prompt + f.Completion,
		UsageExtras: f.Extras(),
	}
	if cached, ok := f.Cached.Get(); ok {
		u.PromptDetails = &promptDetails{cached}
	}
	if f.Drafted > 0 {
		u.CompletionDetails = &completionDetails{f.Accepted, f.Drafted - f.Accepted}
	}
	return u
}
