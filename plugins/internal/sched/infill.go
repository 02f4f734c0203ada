package sched

import "math"

// retyped is how many tokens before a cursor the next keystrokes may change.
const retyped = 32

// findCursor notes where the suffix of a fill-in-the-middle prompt begins. The next keystroke makes all from there useless.
func (s *Scheduler) findCursor(j *job) {
	id, ok := s.vocab.AfterCursor()
	// A raw prompt may have solved examples before its own gap.
	for at := len(j.Tokens) - 1; ok && at > 0; at-- {
		if j.Tokens[at] == id {
			j.cursor, j.Stable = at, max(at-retyped, 1)
			return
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
