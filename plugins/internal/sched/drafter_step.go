package sched

import (
	"errors"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/sample"
)

// step runs the draft model once, and returns the jobs that gained a guess. One with more than a batch
// left to read gains none yet.
func (d *drafter) step(jobs []*job) (guessed []*job) {
	batch, size := d.plan(jobs)
	began := d.now()
	rows, err := d.model.Step(spans(batch))
	for errors.Is(err, ErrNoSpace) && d.cache.evict(nil) {
		rows, err = d.model.Step(spans(batch))
	}
	if err != nil {
		_ = d.notice(err)
		// The target needs none of this, so the jobs go on without drafts.
		for _, w := range batch {
			d.cache.clear(w.job.draftSlot)
			w.job.agreement = draft.NewOdds(0)
		}
		return nil
	}
	if size <= 2*len(batch) {
		d.timed(d.now().Sub(began).Seconds())
	}
	for _, w := range batch {
		j := w.job
		j.draftSlot.tokens = append(j.draftSlot.tokens, withGuesses(j)[len(j.draftSlot.tokens):][:len(w.Tokens)]...)
		if d.read(j, rows[:w.Rows]) {
			guessed = append(guessed, j)
		}
		rows = rows[w.Rows:]
	}
	return guessed
}

// timed believes a quick step sooner than a slow one, which may be a stall of the machine.
func (d *drafter) timed(seconds float64) {
	switch {
	case d.stepSeconds == 0:
		d.stepSeconds = seconds
	case seconds < d.stepSeconds:
		d.stepSeconds += (seconds - d.stepSeconds) / 2
	default:
		d.stepSeconds += (min(seconds, 2*d.stepSeconds) - d.stepSeconds) / 8
	}
}

// read takes a guess from the last row. The rows before it show whether the model would have foreseen
// tokens that are known by now.
func (d *drafter) read(j *job, rows []Row) (guessed bool) {
	tokens := j.draftSlot.tokens
	for i := range rows {
		at := len(tokens) - len(rows) + i + 1
		row := d.atTargetWidth(&rows[i])
		token, ok, err := j.guess(row, tokens[:at])
		var logprob float64
		if ok {
			logprob, err = row.Logprob(token)
		}
		if d.notice(err) != nil || !ok {
			return false
		}
		guess := j.confidence.Guess(token, math.Exp(logprob))
		if at < len(tokens) {
			d.judge(j, []draft.Guess{guess}, tokens[at:])
		} else {
			j.modelled = append(j.modelled, guess)
		}
	}
	return len(rows) > 0
}

// atTargetWidth pads or cuts a row, since vocabularies may differ at their ends.
func (d *drafter) atTargetWidth(row *Row) *Row {
	top := slices.DeleteFunc(slices.Clone(row.Top), func(c sample.Candidate) bool { return int(c.ID) >= len(d.row) })
	return &Row{Top: top, Norm: row.Norm, Fetch: func() ([]float32, error) {
		logits, err := row.Whole()
		copy(d.row, logits)
		return d.row, err
	}}
}

func (d *drafter) plan(jobs []*job) (batch []work, size int) {
	for _, j := range jobs {
		if j.draftSlot == nil {
			j.draftSlot = d.cache.acquire(j, d.cache.lookup(j))
		}
		wanted := withGuesses(j)
		d.cache.truncate(j.draftSlot, prefix.CommonTokens(j.draftSlot.tokens, wanted[:len(wanted)-1]))
		unread := wanted[len(j.draftSlot.tokens):]
		n := min(len(unread), d.limits.Batch-size)
		if n == 0 {
			break
		}
		w := work{j, Span{Seq: j.draftSlot.seq, Tokens: slices.Clone(unread[:n])}}
		for i, token := range w.Tokens {
			// Vocabularies may differ in their padding, and a draft model sees no images.
			w.Tokens[i] = min(max(token, 0), int32(d.vocabSize-1))
		}
		if n == len(unread) {
			// After a run of drafts two tokens are unread, and both have been judged. A guide knows no earlier positions.
			if w.Rows = 1; n > 2 && j.guide == nil {
				w.Rows = min(n, len(wanted)-j.promptLen+1, hindsight+1, d.limits.rows()/len(jobs))
			}
		}
		batch, size = append(batch, w), size+n
	}
	return batch, size
}

func withGuesses(j *job) []int32 {
	tokens := slices.Clip(j.tokens)
	for _, g := range j.modelled {
		tokens = append(tokens, g.Token)
	}
	return tokens
}
