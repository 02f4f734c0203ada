package sample

import (
	"math"
	"slices"
)

// adjustInPlace applies adjust to the row itself, which is far cheaper than copying it. restore undoes it.
func (s *Sampler) adjustInPlace(logits []float32, history, banned []int32) {
	s.adjust(history, banned, func(id int32) float32 { return logits[id] }, func(id int32, logit float32) {
		s.changed = append(s.changed, Candidate{id, logits[id]})
		logits[id] = logit
	})
}

// adjust applies the logit bias and the bans. It applies the penalties too, unless the request has its own order of
// samplers.
func (s *Sampler) adjust(history, banned []int32, get func(id int32) float32, put func(id int32, logit float32)) {
	set := func(id int32, logit float64) { put(id, float32(min(logit, math.MaxFloat32))) }
	for id, bias := range s.Bias {
		set(id, float64(get(id))+bias)
	}
	for _, id := range banned {
		set(id, math.Inf(-1))
	}
	for _, id := range s.Suppressed {
		set(id, math.Inf(-1))
	}
	for _, word := range s.BadWords {
		if last := len(word) - 1; slices.Equal(latest(history[s.promptLen:], last), word[:last]) {
			set(word[last], math.Inf(-1))
		}
	}
	if s.order == nil {
		s.penalize(history, get, set)
		s.penalizeRepeats(history, get, set)
	}
}

func (s *Sampler) penalize(history []int32, get func(id int32) float32, set func(id int32, logit float64)) {
	if s.RepeatPenalty != 1 {
		for id := range s.count(latest(history, s.RepeatWindow)) {
			if logit := float64(get(id)); logit > 0 {
				set(id, logit/s.RepeatPenalty)
			} else {
				set(id, logit*s.RepeatPenalty)
			}
		}
	}
	if s.PresencePenalty != 0 || s.FrequencyPenalty != 0 {
		for id, n := range s.count(history[s.promptLen:]) {
			set(id, float64(get(id))-s.PresencePenalty-float64(n)*s.FrequencyPenalty)
		}
	}
}

func (s *Sampler) penalizeRepeats(history []int32, get func(id int32) float32, set func(id int32, logit float64)) {
	if s.DRY.Multiplier > 0 {
		for id, length := range s.repeats(latest(history, s.DRY.Window)) {
			// However long the repeat, the token stays possible: a grammar may allow no other.
			if get(id) > impossible && !s.holdsBreaker(id) {
				set(id, max(float64(get(id))-s.DRY.penalty(length), -math.MaxFloat32))
			}
		}
	}
}

// onlyAllowed copies a row, with the tokens that are not allowed made impossible.
func (s *Sampler) onlyAllowed(logits []float32) []float32 {
	if s.allowed == nil {
		s.allowed = slices.Repeat([]float32{impossible}, len(logits))
	}
	for _, id := range s.Allowed {
		s.allowed[id] = logits[id]
	}
	return s.allowed
}

// latest returns the last n tokens, or all of them if n is negative.
func latest(tokens []int32, n int) []int32 {
	if n < 0 {
		return tokens
	}
	return tokens[max(len(tokens)-n, 0):]
}

func (s *Sampler) restore(logits []float32) {
	for _, c := range slices.Backward(s.changed) {
		logits[c.ID] = c.Logit
	}
	s.changed = s.changed[:0]
}

// count leaves out negative ids, which stand for the cells of images.
func (s *Sampler) count(tokens []int32) map[int32]int {
	clear(s.counts)
	for _, id := range tokens {
		if id >= 0 {
			s.counts[id]++
		}
	}
	return s.counts
}
