package sdk

import (
	"fmt"
	"time"
)

// No request comes near these, and sums of figures within them do not overflow.
const (
	maxCount    = 1 << 30
	maxDuration = 30 * 24 * time.Hour
)

// Check returns an error if the result's Usage and Timings could not be true for any request. Unknown figures pass, and
// so does the zero Usage.
func (r Result) Check() error {
	u, t := r.Usage, r.Timings
	for _, c := range [...]struct {
		name  string
		count int
		whole string
		limit int
	}{
		{"prompt", u.Prompt, "possible", maxCount},
		{"completion", u.Completion, "possible", maxCount},
		{"drafted", u.Drafted, "possible", maxCount},
		{"recomputed", u.Recomputed, "possible", maxCount},
		{"cached", u.Cached.value, "in the prompt", u.Prompt},
		{"reasoning", u.Reasoning.value, "in the completion", u.Completion},
		{"decode", t.DecodeTokens, "in the completion", u.Completion},
		{"accepted", u.Accepted, "drafted", u.Drafted},
	} {
		if c.count < 0 {
			return fmt.Errorf("%d %s tokens is a negative count", c.count, c.name)
		} else if c.count > c.limit {
			return fmt.Errorf("%d %s tokens is more than the %d %s", c.count, c.name, c.limit, c.whole)
		}
	}
	if err := u.AcceptedFrom.check(u.Accepted); err != nil {
		return err
	}
	if !u.Known() && u.Completion+u.Drafted > 0 {
		return fmt.Errorf("%d completion and %d drafted tokens have no prompt tokens beside them", u.Completion, u.Drafted)
	}
	for _, d := range [...]struct {
		name string
		took time.Duration
	}{{"queue", t.Queue.value}, {"prefill", t.Prefill.value}, {"decode", t.Decode.value}} {
		if d.took < 0 || d.took > maxDuration {
			return fmt.Errorf("a %s time of %v is not possible", d.name, d.took)
		}
	}
	if saved := t.DraftSaved.value; saved != possibleSaving(saved, t.Decode.value) {
		return fmt.Errorf("drafts cannot have saved %v in a decode time of %v", saved, t.Decode.value)
	}
	return t.checkWaits()
}
