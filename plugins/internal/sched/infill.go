package sched

import "math"

// editableTokens is how many tokens before the cursor the next keystrokes may change.
const editableTokens = 32

// findCursor records where the suffix of a fill-in-the-middle prompt begins. The next keystroke invalidates everything
// from there on.
func (s *Scheduler) findCursor(j *job) {
	id, ok := s.vocab.AfterCursor()
	// A raw prompt may hold solved examples before its own gap, so search from the end.
	for at := len(j.Tokens) - 1; ok && at > 0; at-- {
		if j.Tokens[at] == id {
			j.cursor, j.Stable = at, max(at-editableTokens, 1)
			return
		}
	}
}

// infillChunk is the most tokens that an infill may prefill in one step. The suffix goes in short steps, because a step
// cannot be interrupted and the next keystroke's request would have to wait for it.
func (s *Scheduler) infillChunk(j *job) int {
	if j.cursor == 0 {
		return math.MaxInt
	}
	return max(j.cursor-len(j.Computed()), 2*s.limits.MixedBatch)
}
