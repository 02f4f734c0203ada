package report

import (
	"time"

	"github.com/tacho/tacho/sdk"
)

// OllamaCounts are the figures of Ollama's API. Durations are in nanoseconds, and nil is unknown.
type OllamaCounts struct {
	Total time.Duration `json:"total_duration"`
	// Load is the wait for the model: for room, and for its own load.
	Load time.Duration `json:"load_duration"`
	// Prompt includes Cached.
	Prompt     *int           `json:"prompt_eval_count,omitempty"`
	Cached     *int           `json:"prompt_eval_cached_count,omitempty"`
	Prefill    *time.Duration `json:"prompt_eval_duration,omitempty"`
	Completion *int           `json:"eval_count,omitempty"`
	Decode     *time.Duration `json:"eval_duration,omitempty"`
	// Dropped is Tacho's addition. Ollama drops messages without saying so.
	Dropped int `json:"dropped_messages,omitempty"`
}

// Ollama gives the figures of a request that took that long from its arrival.
func (f Figures) Ollama(total time.Duration) OllamaCounts {
	counts := OllamaCounts{Total: total, Load: f.Waited.Swap + f.Waited.Load, Dropped: f.Dropped}
	if f.Known() {
		counts.Prompt, counts.Cached, counts.Completion = &f.Prompt, ifKnown(f.Cached), &f.Completion
		counts.Prefill, counts.Decode = ifKnown(f.Prefill), ifKnown(f.Decode)
	}
	return counts
}

func ifKnown[T any](o sdk.Opt[T]) *T {
	if value, ok := o.Get(); ok {
		return &value
	}
	return nil
}
