package sample

import (
	"cmp"
	"math"
	"slices"
)

// Candidate is a token and its logit.
type Candidate struct {
	ID    int32
	Logit float32
}

var impossible = float32(math.Inf(-1))

// truncate returns the candidates that top-k, top-p and min-p leave, the likeliest first.
func (s *Sampler) truncate(logits []float32) []Candidate {
	k := s.TopK
	if s.Temperature == 0 {
		k = 1
	}
	var total float64
	if k > 0 {
		s.candidates = Top(s.candidates, logits, k)
		for _, c := range s.candidates {
			total += weight(c.Logit, s.candidates[0].Logit)
		}
	} else {
		total = s.wholeVocabulary(logits)
	}
	var sum float64
	for i, c := range s.candidates {
		w := weight(c.Logit, s.candidates[0].Logit)
		if i > 0 && (w < s.MinP || s.TopP < 1 && sum >= s.TopP*total) {
			return s.candidates[:i]
		}
		sum += w
	}
	return s.candidates
}

// wholeVocabulary gathers candidates when there is no top-k, and returns the weight of the whole row.
// It leaves out what top-p or min-p is sure to cut, so that only a few need sorting.
func (s *Sampler) wholeVocabulary(logits []float32) float64 {
	if s.candidates = Top(s.candidates, logits, 1); len(s.candidates) == 0 {
		return 0
	}
	best := s.candidates[0]
	floor, total := s.MinP, 0.0
	if s.TopP < 1 {
		total = totalWeight(logits, best.Logit)
		// All the tokens below this weight together hold less than 1 − top-p.
		floor = max(floor, (1-s.TopP)*total/float64(len(logits)))
	}
	least := best.Logit + float32(math.Log(floor))
	for id, logit := range logits {
		if logit >= least && logit > impossible && int32(id) != best.ID {
			s.candidates = append(s.candidates, Candidate{int32(id), logit})
		}
	}
	if s.TopP < 1 {
		slices.SortFunc(s.candidates, likelierFirst)
	}
	return total
}

// Top returns the k likeliest possible tokens in order, reusing buffer. The lower id wins a tie.
func Top(buffer []Candidate, logits []float32, k int) []Candidate {
	top := buffer[:0]
	if k = min(k, len(logits)); k == 0 {
		return top
	}
	// Nearly every logit fails the one comparison, and the few that pass are sorted in bulk.
	threshold := impossible
	for id, logit := range logits {
		if logit > threshold {
			if top = append(top, Candidate{int32(id), logit}); len(top) == 2*k {
				slices.SortFunc(top, likelierFirst)
				top, threshold = top[:k], top[k-1].Logit
			}
		}
	}
	slices.SortFunc(top, likelierFirst)
	return top[:min(k, len(top))]
}

// LogSumExp is what turns a logit into a log probability, by subtraction.
func LogSumExp(logits []float32) float64 {
	best := impossible
	for _, logit := range logits {
		if logit > best {
			best = logit
		}
	}
	return float64(best) + math.Log(totalWeight(logits, best))
}

func totalWeight(logits []float32, best float32) (total float64) {
	// What lies this far below the best adds under 1e-5 to the total of even a huge vocabulary.
	negligible := best - 24
	for _, logit := range logits {
		if logit >= negligible {
			total += weight(logit, best)
		}
	}
	return total
}

func weight(logit, best float32) float64 { return math.Exp(float64(logit - best)) }

func likelierFirst(a, b Candidate) int {
	return cmp.Or(cmp.Compare(b.Logit, a.Logit), cmp.Compare(a.ID, b.ID))
}
