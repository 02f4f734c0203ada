package sample

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

// DeviceTopK is the length of [Row.Top] that a device should send. It exceeds the default top-k enough to allow for bans
// and penalties.
const DeviceTopK = 64

// Row is the logits for one token. A model that has them in RAM sets only Logits. One that has them on a device sets
// the other fields, and is asked for the whole row only if Top is not enough to decide the result.
type Row struct {
	Logits []float32

	// Top holds some tokens, in any order, such that no other has a higher logit than any of them.
	Top []Candidate
	// Norm is the whole row's [LogSumExp]. Without it, every log probability costs a Fetch.
	Norm sdk.Opt[float64]
	// Fetch returns the whole row, with exactly the values that Top has. It is called at most once, and may return the
	// same memory for every row.
	Fetch func() ([]float32, error)
}

// Whole returns all the logits.
func (r *Row) Whole() (_ []float32, err error) {
	if r.Logits == nil {
		r.Logits, err = r.Fetch()
	}
	return r.Logits, err
}

// Logprob is a token's log probability.
func (r *Row) Logprob(id int32) (float64, error) {
	at := slices.IndexFunc(r.Top, func(c Candidate) bool { return c.ID == id })
	if norm, ok := r.Norm.Get(); ok && at >= 0 {
		return float64(r.Top[at].Logit) - norm, nil
	}
	logits, err := r.Whole()
	if err != nil {
		return 0, err
	}
	if !r.Norm.IsSet() {
		r.Norm = sdk.Some(LogSumExp(logits))
	}
	return float64(logits[id]) - r.Norm.Or(0), nil
}

// Likeliest is [Top] of the whole row.
func (r *Row) Likeliest(k int) ([]Candidate, error) {
	if top := above(slices.Clone(r.Top), r.ceiling()); len(top) >= k {
		return top[:k], nil
	}
	logits, err := r.Whole()
	return Top(nil, logits, k), err
}

// ceiling is the highest logit that a token outside Top can have.
func (r *Row) ceiling() float32 {
	least := -impossible
	for _, c := range r.Top {
		least = min(least, c.Logit)
	}
	return least
}

// above returns, sorted, the candidates whose logits exceed the ceiling. One that only ties could lose to a lower id
// outside Top.
func above(candidates []Candidate, ceiling float32) []Candidate {
	candidates = slices.DeleteFunc(candidates, func(c Candidate) bool { return !(c.Logit > ceiling) })
	slices.SortFunc(candidates, likelierFirst)
	return candidates
}

// PickFrom is [Sampler.Pick] on the whole row, which it fetches only if it must.
func (s *Sampler) PickFrom(row *Row, history []int32) (id int32, ok bool, err error) {
	if row.Logits == nil && s.order == nil && len(s.Allowed) == 0 {
		if id, ok := s.pickFromTop(row, history); ok {
			return id, true, nil
		}
	}
	logits, err := row.Whole()
	if err != nil {
		return 0, false, err
	}
	id, ok = s.Pick(logits, history)
	return id, ok, nil
}

// pickFromTop succeeds if the row's Top holds all that top-k keeps. Adjusting a logit preserves order, so
// adjusting the ceiling in place of an unknown logit bounds the result.
func (s *Sampler) pickFromTop(row *Row, history []int32) (int32, bool) {
	position, xtc := s.noise(history)
	k := s.TopK
	if s.greedy(xtc) {
		k = 1
	} else if s.TopNSigma > 0 {
		return 0, false
	}
	if k <= 0 || k >= len(row.Top) || !(s.RepeatPenalty > 0) {
		return 0, false
	}
	var banned []int32
	if len(history)-s.promptLen < s.MinTokens {
		banned = s.Ends
	}
	ceiling := row.ceiling()
	clear(s.known)
	for _, c := range row.Top {
		s.known[c.ID] = c.Logit
	}
	s.adjust(history, banned, func(id int32) float32 {
		if logit, ok := s.known[id]; ok {
			return logit
		}
		return ceiling
	}, func(id int32, logit float32) { s.known[id] = logit })
	s.findEnd(func(id int32) float32 { return s.known[id] })
	s.candidates = s.candidates[:0]
	for _, c := range row.Top {
		s.candidates = append(s.candidates, Candidate{c.ID, s.known[c.ID]})
		delete(s.known, c.ID)
	}
	for _, bound := range s.known {
		ceiling = max(ceiling, bound)
	}
	top := above(s.candidates, ceiling)
	if len(top) < k {
		return 0, false
	}
	if top = top[:k]; !s.greedy(xtc) {
		top = s.narrow(top, weigh(top), xtc)
	}
	return draw(top, position, s.Temperature), true
}
