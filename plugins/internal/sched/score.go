package sched

import "github.com/tacho/tacho/sdk"

// maxRowBytes bounds the logits that prompts ask of one step, and so the distributions that a job holds.
const maxRowBytes = 32 << 20

// firstRow is the position of the first token whose logits the job still needs.
func (j *job) firstRow() int {
	if j.unscored > 0 {
		return j.PromptLen - 1 - j.unscored
	}
	return len(j.Tokens) - 1
}

// score reports on the prompt tokens that the leading rows predict, and returns the other rows.
func (s *Scheduler) score(j *job, rows []Row) ([]Row, error) {
	n := min(j.unscored, len(rows))
	for i := range n {
		scored, err := s.scored(&rows[i], j.Tokens[j.firstRow()+1], j.scoring)
		if err != nil {
			return nil, err
		}
		_ = j.out.put(scored) // The outbox never fails.
		j.unscored--
	}
	return rows[n:], nil
}

func (s *Scheduler) scored(row *Row, id int32, scoring *sdk.Scoring) (scored sdk.Scored, err error) {
	scored.ID = id
	if scored.Logprob, scored.Top, err = s.logprobs(row, id, scoring.Top); err != nil || !scoring.Distribution {
		return scored, err
	}
	logits, err := row.Whole()
	scored.Distribution = make([]float32, len(logits))
	for i, logit := range logits {
		scored.Distribution[i] = float32(float64(logit) - row.Norm.Or(0))
	}
	return scored, err
}

// logprobs gives a token's log probability, and the row's n likeliest tokens.
func (s *Scheduler) logprobs(row *Row, id int32, n int) (logprob float64, top []sdk.Candidate, err error) {
	if logprob, err = row.Logprob(id); err != nil {
		return 0, nil, err
	}
	likeliest, err := row.Likeliest(n)
	for _, c := range likeliest {
		top = append(top, sdk.Candidate{ID: c.ID, Bytes: []byte(s.vocab.Token(c.ID).Spelling), Logprob: float64(c.Logit) - row.Norm.Or(0)})
	}
	return logprob, top, err
}
