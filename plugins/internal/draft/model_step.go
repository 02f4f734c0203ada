package draft

import (
	"errors"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/sample"
)

// step runs the draft model once, and returns the requests that gained a guess. One with more than a batch
// left to read gains none yet.
func (d *modelDrafter) step(requests []*Request) (guessed []*Request) {
	batch, size := d.plan(requests)
	requests = requests[:len(batch)]
	began := d.model.Now()
	rows, err := d.model.Step(batch)
	for errors.Is(err, kvcache.ErrNoSpace) && d.cache.Evict() {
		rows, err = d.model.Step(batch)
	}
	if err != nil {
		d.model.Failed(err)
		// The target needs none of this, so the requests go on without drafts.
		for _, r := range requests {
			d.cache.Clear(&r.cached)
			r.agreement = newOdds(0)
		}
		return nil
	}
	if size <= 2*len(batch) {
		d.timed(d.model.Now().Sub(began).Seconds())
	}
	for i, w := range batch {
		r := requests[i]
		r.cached.Append(withGuesses(r)[len(r.cached.Computed()):][:len(w.Tokens)])
		if d.read(r, rows[:w.Rows]) {
			guessed = append(guessed, r)
		}
		rows = rows[w.Rows:]
	}
	return guessed
}

// timed believes a quick step sooner than a slow one, which may be a stall of the machine.
func (d *modelDrafter) timed(seconds float64) {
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
func (d *modelDrafter) read(r *Request, rows []sample.Row) (guessed bool) {
	tokens := r.cached.Computed()
	for i := range rows {
		at := len(tokens) - len(rows) + i + 1
		row := d.atTargetWidth(&rows[i])
		token, ok, err := r.pick(row, tokens[:at])
		var logprob float64
		if ok {
			logprob, err = row.Logprob(token)
		}
		if err != nil {
			d.model.Failed(err)
		}
		if err != nil || !ok {
			return false
		}
		g := r.confidence.guess(token, math.Exp(logprob))
		if at < len(tokens) {
			d.judge(r, []guess{g}, tokens[at:])
		} else {
			r.modelled = append(r.modelled, g)
		}
	}
	return len(rows) > 0
}

// atTargetWidth pads or cuts a row, since vocabularies may differ at their ends.
func (d *modelDrafter) atTargetWidth(row *sample.Row) *sample.Row {
	top := slices.DeleteFunc(slices.Clone(row.Top), func(c sample.Candidate) bool { return int(c.ID) >= len(d.row) })
	return &sample.Row{Top: top, Norm: row.Norm, Fetch: func() ([]float32, error) {
		logits, err := row.Whole()
		copy(d.row, logits)
		return d.row, err
	}}
}

func (d *modelDrafter) plan(requests []*Request) (batch []Span, size int) {
	for _, r := range requests {
		if !r.cached.Running() {
			d.cache.Acquire(r.toCache())
		}
		wanted := withGuesses(r)
		d.cache.Truncate(&r.cached, prefix.CommonTokens(r.cached.Computed(), wanted[:len(wanted)-1]))
		unread := wanted[len(r.cached.Computed()):]
		n := min(len(unread), d.model.Batch-size)
		if n == 0 {
			break
		}
		w := Span{Seq: r.cached.Seq(), Tokens: slices.Clone(unread[:n])}
		for i, token := range w.Tokens {
			// Vocabularies may differ in their padding, and a draft model sees no images.
			w.Tokens[i] = min(max(token, 0), int32(d.model.VocabSize-1))
		}
		// The reply's last token counts too: it is read again if the target's step does not come about.
		w.Guesses = max(len(r.modelled)+1-(len(unread)-n), 0)
		if n == len(unread) {
			// After a run of drafts two tokens are unread, and both have been judged. A guide knows no earlier positions.
			if w.Rows = 1; n > 2 && r.reply.Guide == nil {
				w.Rows = min(n, len(wanted)-r.reply.Target.PromptLen+1, hindsight+1, d.model.Rows/len(requests))
			}
		}
		batch, size = append(batch, w), size+n
	}
	return batch, size
}

func withGuesses(r *Request) []int32 {
	return append(slices.Clip(r.reply.Target.Tokens), tokensOf(r.modelled)...)
}

// toCache describes the reply so far to the draft model's cache.
func (r *Request) toCache() *kvcache.Request {
	target := r.reply.Target
	r.cached = kvcache.Request{Content: target.Content, PromptLen: target.PromptLen, Scope: target.Scope, Reusable: len(target.Tokens) - 1}
	return &r.cached
}
