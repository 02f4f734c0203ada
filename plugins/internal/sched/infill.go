package sched

import (
	"math"
	"slices"
)

// retyped is how many tokens before a cursor the next keystrokes may change.
const retyped = 32

// findCursor notes where the suffix of a fill-in-the-middle prompt begins. The next keystroke makes all from there useless.
func (s *Scheduler) findCursor(j *job) {
	if id, ok := s.vocab.AfterCursor(); ok {
		if j.cursor = max(slices.Index(j.Tokens, id), 0); j.cursor > 0 {
			j.Stable = max(j.cursor-retyped, 1)
		}
	}
}

// untilCancellable is how far a job may prefill in one step. A suffix goes in short ones, as a step cannot be
// interrupted, and the request of the next keystroke would wait for it.
func (s *Scheduler) untilCancellable(j *job) int {
	if j.cursor == 0 {
		return math.MaxInt
	}
	return max(j.cursor-len(j.Computed()), 2*s.limits.MixedBatch)
}
