package sched

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/prefix"
)

const (
	// generationPrompt covers the end of a prompt that a template may render otherwise in the next turn.
	generationPrompt = 16
	// lastMessage is the length assumed where no token ends a message.
	lastMessage = 256
)

// checkpoint is a place in a prompt at which a model that cannot go back leaves a fork of the sequence.
type checkpoint struct {
	at int
	// opening says that it follows the first message, with which many conversations may begin.
	opening bool
}

func (l Limits) cutsAnywhere() bool { return l.Rewinds && !l.Forgets }

// planCheckpoints puts one before the last message, for an edit of it, and one before the generation prompt,
// for a turn that drops the reasoning. The sequence itself is the one at the end of the reply.
func (s *Scheduler) planCheckpoints(j *job) {
	j.checkpoints = nil
	start, end := len(j.slot.tokens), j.promptLen-generationPrompt
	if s.limits.cutsAnywhere() || start >= j.promptLen || end < prefix.Least {
		return
	}
	message, messages := end-lastMessage, 0
	for i, id := range j.tokens[:end] {
		if id != ImageCell && s.vocab.tokens[id].End {
			message, messages = i+1, messages+1
		}
	}
	for _, c := range []checkpoint{{message, messages == 1 && message >= start}, {end, false}} {
		if c.at = max(j.boundary(c.at), start); c.at >= prefix.Least {
			j.checkpoints = append(j.checkpoints, c)
		}
	}
	j.checkpoints = slices.CompactFunc(j.checkpoints, func(a, b checkpoint) bool { return a.at == b.at })
}

func (j *job) untilCheckpoint() int {
	if len(j.checkpoints) == 0 {
		return math.MaxInt
	}
	return j.checkpoints[0].at - len(j.slot.tokens)
}

func (s *Scheduler) takeCheckpoints() {
	for _, j := range s.running {
		if j.untilCheckpoint() <= 0 {
			s.cache.checkpoint(j.slot, j.checkpoints[0].opening)
			j.checkpoints = j.checkpoints[1:]
		}
	}
}

// checkpoint leaves an idle fork of a running slot, in place of what its conversation's earlier turns left.
func (c *cache) checkpoint(running *slot, opening bool) {
	n := len(running.tokens)
	var taken *slot
	for _, s := range c.slots {
		switch {
		case !s.idle() || s.scope != running.scope:
		case len(s.tokens) == n && s.common(running.content) == n:
			taken, opening = s, opening || s.promptLen == 0
		case running.described().Outgrows(s.described()):
			c.truncate(s, 0)
		}
	}
	if taken == nil {
		if _, sheltered := c.victim(nil, running.promptLen); sheltered && c.empty() == nil {
			return
		}
		if taken = c.vacate(nil, running.promptLen); taken == nil {
			return
		}
		c.fork(taken, running, n)
	}
	taken.checkpoint, taken.scope, taken.tiles, taken.promptLen = true, running.scope, running.tiles, running.promptLen
	if c.release(taken); opening {
		taken.promptLen = 0
	}
}

// described has no key.
func (s *slot) described() prefix.Prefix {
	return prefix.Prefix{Content: s.stored(), Prompt: s.promptLen}
}
