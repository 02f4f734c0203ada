package report

import "github.com/tacho/tacho/sdk"

// Row is a request as /v1/requests shows it. What is unknown is left out.
type Row struct {
	ID      string  `json:"id"`
	Created float64 `json:"created"`
	API     string  `json:"api"`
	Key     string  `json:"key,omitempty"`
	Model   string  `json:"model,omitempty"`
	// Priority is left out if it is normal.
	Priority string `json:"priority,omitempty"`
	Error    string `json:"error,omitempty"`
	// A request that has ended has an Outcome, and one in flight a Phase.
	Outcome      string `json:"outcome,omitempty"`
	Phase        Phase  `json:"phase,omitempty"`
	PromptTokens *int   `json:"prompt_tokens,omitempty"`
	// ProcessedTokens includes the cached tokens. It is set during the prefill, and stays set if that was cut short.
	ProcessedTokens  *int     `json:"processed_tokens,omitempty"`
	CachedTokens     *int     `json:"cached_tokens,omitempty"`
	CompletionTokens *int     `json:"completion_tokens,omitempty"`
	ReasoningTokens  *int     `json:"reasoning_tokens,omitempty"`
	SwapMS           float64  `json:"swap_ms,omitempty"`
	LoadMS           float64  `json:"load_ms"`
	TTFTMS           *float64 `json:"ttft_ms,omitempty"`
	DurationMS       float64  `json:"duration_ms"`
	Timings          *Timings `json:"timings,omitempty"`
	Explain          *Explain `json:"explain,omitempty"`
}

// Row describes the request, which is in that phase or had that outcome.
func (r Record) Row(phase Phase, outcome string) Row {
	row := Row{
		ID: r.ID, Created: float64(r.Arrived.UnixMicro()) / 1e6, API: r.API, Key: r.Key, Model: r.Model, Outcome: outcome, Phase: phase,
		LoadMS: milliseconds(r.Waited.Load), TTFTMS: optionalMS(r.firstToken()), DurationMS: milliseconds(r.Duration), Explain: r.Explain,
	}
	if row.SwapMS, row.Error = milliseconds(r.Waited.Swap), string(r.Failure); r.Priority != sdk.PriorityNormal {
		row.Priority = r.Priority.String()
	}
	if phase != "" && r.Explain != nil {
		row.Explain = new(*r.Explain)
		row.Explain.Summary = summarize(r.Explain, r.Figures, r.Duration, phase)
	}
	if !r.Known() {
		return row
	}
	row.Timings = r.soFar()
	row.PromptTokens, row.CachedTokens, row.CompletionTokens = new(r.Prompt), row.Timings.CacheN, new(r.Completion)
	if n, ok := r.Reasoning.Get(); ok {
		row.ReasoningTokens = &n
	}
	if r.Completion == 0 && r.FirstToken.IsSet() {
		// An upstream's output has come, and its count has not.
		row.CompletionTokens, row.ReasoningTokens = nil, nil
		row.Timings.PredictedMS, row.Timings.PredictedPerTokenMS, row.Timings.PredictedPerSecond = nil, nil, nil
	}
	if r.Unread > 0 || phase == Prefilling {
		row.ProcessedTokens = new(r.Prompt - r.Unread)
	}
	return row
}

// WithoutCache returns the record without anything that reveals the size of its cache hit. A prefill's progress then
// jumps from 0 to the total.
func (r Record) WithoutCache() Record {
	r.removeCacheCounts()
	if r.Unread > 0 {
		r.Unread = r.Prompt
	}
	if whole := r.Explain; whole != nil {
		if r.Explain = whole.withoutCache(); whole.Summary != "" {
			r.Explain.Summary = summarize(r.Explain, r.Figures, r.Duration, "")
		}
	}
	return r
}
