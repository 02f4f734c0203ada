package sched

import (
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// maxRowBytes bounds the logits that prompts ask of one step, and so the distributions that a job holds.
const maxRowBytes = 32 << 20

// firstRow is the position of the first token whose logits the job still needs.
func (j *job) firstRow() int {
	if j.unscored > 0 {
		return j.promptLen - 1 - j.unscored
	}
	return len(j.tokens) - 1
}

// score reports on the prompt tokens that the leading rows predict, and returns the other rows.
func (s *Scheduler) score(j *job, rows [][]float32) [][]float32 {
	n := min(j.unscored, len(rows))
	for _, logits := range rows[:n] {
		id, norm := j.tokens[j.firstRow()+1], sample.LogSumExp(logits)
		scored := sdk.Scored{ID: id, Logprob: float64(logits[id]) - norm, Top: s.top(logits, norm, j.scoring.Top)}
		if j.scoring.Distribution {
			scored.Distribution = make([]float32, len(logits))
			for i, logit := range logits {
				scored.Distribution[i] = float32(float64(logit) - norm)
			}
		}
		_ = j.out.put(scored) // The outbox never fails.
		j.unscored--
	}
	if n > 0 && j.unscored > 0 && j.scoring.Distribution {
		// Distributions are too large to pile up. The job gives up its place, as if preempted, and its
		// reader submits it again once it has taken these.
		s.suspend(j)
		j.out.pause()
	}
	return rows[n:]
}

// top lists a row's likeliest tokens. norm is its [sample.LogSumExp].
func (s *Scheduler) top(logits []float32, norm float64, n int) (top []sdk.Candidate) {
	for _, c := range sample.Top(nil, logits, n) {
		top = append(top, sdk.Candidate{ID: c.ID, Bytes: []byte(s.vocab.tokens[c.ID].Spelling), Logprob: float64(c.Logit) - norm})
	}
	return top
}
