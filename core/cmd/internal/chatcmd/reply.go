package chatcmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/tacho/tacho/core/report"
)

type reply struct {
	content, finish string
	// wait is the time to the first text, by our own clock. It is 0 if none came.
	wait    time.Duration
	timings *report.Timings
}

// summary is the line under an answer. It leaves out what the server did not say.
func (r reply) summary() string {
	var parts []string
	if r.wait > 0 {
		parts = append(parts, fmt.Sprintf("first token %v", r.wait.Round(time.Millisecond)))
	}
	if t := r.timings; t != nil {
		prompt := "prompt " + atRate(t.PromptN, t.PromptPerSecond)
		if t.CacheN != nil {
			prompt += fmt.Sprintf(" + %d cached", *t.CacheN)
		}
		parts = append(parts, prompt, "reply "+atRate(t.PredictedN, t.PredictedPerSecond))
		if t.DraftN != nil && t.DraftNAccepted != nil {
			parts = append(parts, fmt.Sprintf("drafts %d of %d accepted", *t.DraftNAccepted, *t.DraftN))
		}
	}
	if r.finish == "length" {
		parts = append(parts, "cut at the length limit")
	}
	return strings.Join(parts, " | ")
}

func atRate(tokens int, perSecond *float64) string {
	if perSecond == nil || *perSecond == 0 {
		return fmt.Sprintf("%d tok", tokens)
	}
	return fmt.Sprintf("%d tok at %.1f/s", tokens, *perSecond)
}
