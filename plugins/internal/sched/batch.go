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
	// prefills is false for a decode, which computes only the job's last token and any draft tokens.
	prefills bool
	// rows holds the logits once the step is computed. Sampling them sets sampled, the number of new tokens, or err.
	rows    []Row
	sampled int
	err     error
	// sampling is how long the sampling took.
	sampling time.Duration
}

// span returns the Span for the job's next n tokens, with logits for the last rows of them.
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

// schedule builds a batch: one token for each decoding job, and then at most maxPrefill tokens of one tenant's prompts.
// An image tile is a batch of its own. It cannot be split, but its token count is reported as at most maxPrefill, so
// that the caller's halving ends.
func (s *Scheduler) schedule(maxPrefill int) (batch []work, prefill int) {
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
	// A short prompt from a tenant that has used little gets a step to itself, so that no other job slows it.
	if len(prefilling) == 1 && len(prefilling[0].Pending()) <= min(budget, 2*s.limits.MixedBatch) && fair.Urgent(prefilling[0], decoding) {
		batch = nil
	}
	if len(batch) > 0 {
		budget = min(budget, max(s.limits.MixedBatch, 2*len(batch)))
	} else if len(s.waiting) > len(s.awaitingPrefix) && s.ledger.Shared() {
		// While there is a backlog, another tenant's next request always arrives during a step, so keep the steps
		// short.
		budget = min(budget, 2*s.limits.MixedBatch)
	}
	budget = min(budget-len(batch), maxPrefill)
	// The shortest prompt goes first. One that is skipped gains on the others, so that it does not starve.
	slices.SortStableFunc(prefilling, func(a, b *job) int {
		return cmp.Compare(len(a.Pending())-a.skipped, len(b.Pending())-b.skipped)
	})
	rows := min(s.maxRows, s.limits.rows()-len(batch))
	for _, j := range prefilling {
		withoutLogits := j.output.FirstRow() - len(j.Computed())
		n := min(s.maxChunk(j), budget-prefill, withoutLogits+rows)
		if n <= 0 {
			j.skipped += prefill
			continue
		}
		w := work{job: j, Span: j.span(n, max(n-withoutLogits, 0)), prefills: true}
		batch, prefill, rows = append(batch, w), prefill+n, rows-w.Rows
	}
	return batch, prefill
}

// maxChunk is the most tokens that a job may prefill in this step. On a model that cannot truncate a sequence at any
// position, the chunk must end exactly where a waiting job will fork it.
func (s *Scheduler) maxChunk(j *job) int {
	n := min(j.pendingText(), j.UntilCheckpoint(), s.infillChunk(j))
	if !s.limits.cacheLimits().CutsAnywhere() {
		for _, follower := range s.awaitingPrefix {
			if shared := pendingSharedPrefix(j, follower); follower.following && shared > 0 {
				n = min(n, shared-len(j.Computed()))
			}
		}
	}
	return n
}
