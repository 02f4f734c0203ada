package sched

import (
	"errors"

	"github.com/tacho/tacho/sdk"
)

// sample scores or samples with a job's rows. It runs beside other jobs' calls, so it touches only its own job.
func (s *Scheduler) sample(w *work) {
	began := s.now()
	defer func() { w.sampling = s.now().Sub(began) }()
	rows, err := s.score(w.job, w.rows)
	if w.err = err; len(rows) > 0 {
		before := len(w.job.Tokens)
		w.err = s.verify(w.job, w.Tokens[len(w.Tokens)-len(rows)+1:], rows)
		w.sampled = len(w.job.Tokens) - before
	}
}

// verify samples from each row as if there were no draft, for as long as the draft foresaw the result.
// So a draft changes neither the reply's distribution nor, given a seed, the reply.
func (s *Scheduler) verify(j *job, draft []int32, rows []Row) error {
	for i := range rows {
		id, err := j.pick(&rows[i])
		if err != nil {
			return err
		}
		foreseen := i < len(draft) && draft[i] == id
		if i < len(draft) {
			j.gen.DraftedFrom(j.draft.Source(i), foreseen)
		}
		if err := s.accept(j, id, &rows[i]); err != nil || j.gen.Done() {
			return err
		}
		if !foreseen {
			for range len(draft) - i - 1 {
				j.gen.Drafted(false)
			}
			return nil
		}
	}
	return nil
}

// accept adds a sampled token to the reply.
func (s *Scheduler) accept(j *job, id int32, row *Row) (err error) {
	j.Tokens = append(j.Tokens, id)
	entry := s.vocab.Token(id)
	if entry.End = entry.End || j.guide.Stops(id); entry.End && j.scoring == nil {
		j.gen.End()
		return nil
	}
	token := sdk.Token{ID: id, Control: entry.Control}
	if alternatives, ok := j.logprobs.Get(); ok {
		if token.Logprob, token.Top, err = s.logprobs(row, id, alternatives); err != nil {
			return err
		}
	}
	if entry.End {
		j.gen.EndWith(token, []byte(entry.Spelling))
		return nil
	}
	kept, last := j.lines.cut(entry.Spelling, s.now)
	if last {
		j.gen.Limit(1)
	}
	places := j.guide.Places()
	j.gen.AddPlaced(token, []byte(kept), places[:max(len(places)-len(entry.Spelling)+len(kept), 0)])
	return nil
}

// pick samples the reply's next token.
func (j *job) pick(row *Row) (int32, error) {
	if j.guide != nil {
		return j.guide.Next(row, j.Tokens)
	}
	if id, ok, err := j.sampler.PickFrom(row, j.Tokens); ok || err != nil {
		return id, err
	}
	if len(j.sampler.Allowed) > 0 {
		return 0, blame("allowed_token_ids", errors.New("each of these tokens is banned"))
	}
	return 0, sdk.Errorf(sdk.Internal, "no token can be sampled: every logit is banned or not a number")
}
