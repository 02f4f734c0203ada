package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk/fair"
)

// work is one job's share of a step.
type work struct {
	job *job
	Span
	// prefills is set unless the job has only its last token to compute, and any guesses.
	prefills bool
	// Once the step is computed, rows has the logits. Sampling them gives the number of new tokens, or an error.
	rows    []Row
	sampled int
	err     error
	// sampling is how long that took.
	sampling time.Duration
}

// span computes the next n tokens.
func (j *job) span(n, rows int) Span {
	return Span{Seq: j.Seq(), Tokens: j.Pending()[:n], Rows: rows, Scales: j.scales}
}

func spans(batch []work) []Span {
	all := make([]Span, len(batch))
	for i, w := range batch {
		all[i] = w.Span
	}
	return all
}

// plan builds a batch: a token for each job that is decoding, then at most maxPrefill tokens of one tenant's prompts.
// A tile is a batch of its own and cannot shrink, but counts as if it could.
func (s *Scheduler) plan(maxPrefill int) (batch []work, prefill int) {
	jobs := s.slice.choose(s.running)
	if j := jobs[0]; j.atTile() {
		span := j.tileSpan()
		return []work{{job: j, Span: span, prefills: true}}, min(len(span.Tokens), maxPrefill)
	}
	var decoding, prefilling []*job
	for _, j := range jobs {
		if j.decoding() {
			batch, decoding = append(batch, work{job: j, Span: j.span(1, 1)}), append(decoding, j)
		} else {
			prefilling = append(prefilling, j)
		}
	}
	prefilling = fair.Prefilling(prefilling, decoding)
	budget := s.limits.Batch
	// A short prompt of a light tenant takes one step, with no other's rows to slow it.
	if len(prefilling) == 1 && len(prefilling[0].Pending()) <= min(budget, 2*s.limits.MixedBatch) && fair.Urgent(prefilling[0], decoding) {
		batch = nil
	}
	if len(batch) > 0 {
		budget = min(budget, max(s.limits.MixedBatch, 2*len(batch)))
	} else if len(s.waiting) > len(s.expected) && s.ledger.Shared() {
		// Another tenant's next request must wait for this step, and under a backlog always meets one.
		budget = min(budget, 2*s.limits.MixedBatch)
	}
	budget = min(budget-len(batch), maxPrefill)
	// The shortest prompt goes first, and one that is passed over comes to count as short.
	slices.SortStableFunc(prefilling, func(a, b *job) int {
		return cmp.Compare(len(a.Pending())-a.passedOver, len(b.Pending())-b.passedOver)
	})
	rows := min(s.maxRows, s.limits.rows()-len(batch))
	for _, j := range prefilling {
		rowless := j.firstRow() - len(j.Computed())
		n := min(s.nextStretch(j), budget-prefill, rowless+rows)
		if n <= 0 {
			j.passedOver += prefill
			continue
		}
		w := work{job: j, Span: j.span(n, max(n-rowless, 0)), prefills: true}
		batch, prefill, rows = append(batch, w), prefill+n, rows-w.Rows
	}
	return batch, prefill
}

// nextStretch is how far a job may prefill in one go. A model that cannot be cut anywhere must pause exactly
// where a waiting job will fork it.
func (s *Scheduler) nextStretch(j *job) int {
	n := min(j.pendingText(), j.UntilCheckpoint(), s.untilCancellable(j))
	if !s.limits.ofCache().CutsAnywhere() {
		for _, follower := range s.expected {
			if shared := sharedAhead(j, follower); follower.following && shared > 0 {
				n = min(n, shared-len(j.Computed()))
			}
		}
	}
	return n
}
