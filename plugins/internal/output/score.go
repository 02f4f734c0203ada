package output

import (
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// FirstRow is the position of the first token whose logits the request still needs.
func (p *Processor) FirstRow() int {
	if p.unscored > 0 {
		return p.Sequence.PromptLen - 1 - p.unscored
	}
	return len(p.Sequence.Tokens) - 1
}

// ScoringDistributions reports whether prompt tokens remain that are to be scored with their whole distributions.
func (p *Processor) ScoringDistributions() bool { return p.unscored > 0 && p.Scoring.Distribution }

// score emits the scores of the prompt tokens that the leading rows predict, and returns the other rows.
func (p *Processor) score(rows []sample.Row) ([]sample.Row, error) {
	n := min(p.unscored, len(rows))
	for i := range n {
		scored, err := p.scored(&rows[i], p.Sequence.Tokens[p.FirstRow()+1])
		if err != nil {
			return nil, err
		}
		if err := p.Emit(scored); err != nil {
			return nil, err
		}
		p.unscored--
	}
	return rows[n:], nil
}

func (p *Processor) scored(row *sample.Row, id int32) (scored sdk.Scored, err error) {
	scored.ID = id
	if scored.Logprob, scored.Top, err = p.logprobs(row, id, p.Scoring.Top); err != nil || !p.Scoring.Distribution {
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
func (p *Processor) logprobs(row *sample.Row, id int32, n int) (logprob float64, top []sdk.Candidate, err error) {
	if logprob, err = row.Logprob(id); err != nil {
		return 0, nil, err
	}
	likeliest, err := row.Likeliest(n)
	for _, c := range likeliest {
		top = append(top, sdk.Candidate{ID: c.ID, Bytes: []byte(p.Vocab.Token(c.ID).Piece), Logprob: float64(c.Logit) - row.Norm.Or(0)})
	}
	return logprob, top, err
}
