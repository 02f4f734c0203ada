package sample

import (
	"cmp"
	"math"
	"slices"
)

// truncate returns the candidates that the samplers from top-n-sigma to infill leave, in no order.
// Each sees the softmax of what the one before it left.
func (s *Sampler) truncate(logits []float32, xtc bool) []Candidate {
	greedy := s.greedy(xtc)
	topK, k := !greedy && s.TopK > 0 && s.TopK < len(logits), 1
	if topK {
		k = s.TopK
	}
	if s.candidates = Top(s.candidates, logits, k); greedy || len(s.candidates) == 0 {
		return s.candidates
	}
	least := -math.MaxFloat32
	if s.TopNSigma > 0 {
		least = max(least, float64(s.candidates[0].Logit)-s.TopNSigma*deviation(logits))
	}
	var m mass
	if topK {
		s.candidates = dropBelow(s.candidates, least)
		m = weigh(s.candidates)
	} else {
		m = s.gather(logits, least)
	}
	return s.narrow(s.candidates, m, xtc)
}

// greedy reports that the likeliest token wins. Only typical, XTC and infill can drop it.
func (s *Sampler) greedy(xtc bool) bool {
	return s.Temperature == 0 && s.TypicalP >= 1 && !xtc && !s.infills
}

// narrow runs the samplers that follow top-k.
func (s *Sampler) narrow(kept []Candidate, m mass, xtc bool) []Candidate {
	if s.TypicalP < 1 {
		kept = s.nearest(kept, m, m.typicalLogit(), s.TypicalP)
		m = weigh(kept)
	}
	if s.TopP < 1 {
		kept = s.nearest(kept, m, float64(m.best), s.TopP)
	}
	if s.MinP > 0 {
		kept = dropBelow(kept, float64(m.best)+math.Log(s.MinP))
	}
	if xtc {
		kept = dropTopChoices(kept, s.XTCThreshold)
	}
	if s.infills {
		kept = s.infill(kept)
	}
	return kept
}

// gather adds the rest of the row to the likeliest candidate, but for the logits below least and those that
// the next sampler is sure to cut. The mass includes the latter, if that sampler needs it.
func (s *Sampler) gather(logits []float32, least float64) mass {
	best := s.candidates[0]
	m, top := mass{best: best.Logit}, float64(best.Logit)
	if s.TypicalP < 1 || s.TopP < 1 {
		m = weighRow(logits, best.Logit, least)
	}
	// All the tokens below tail(p) together hold less than 1 − p.
	tail := func(p float64) float64 { return top + math.Log((1-p)*m.total/float64(len(logits))) }
	if s.TypicalP < 1 {
		// Typical keeps a range around its logit, and one that reaches both the top and the tail holds enough.
		least = max(least, min(tail(s.TypicalP), 2*m.typicalLogit()-top))
	} else {
		least = max(least, tail(s.TopP), top+math.Log(s.MinP))
	}
	for id, logit := range logits {
		if float64(logit) >= least && int32(id) != best.ID {
			s.candidates = append(s.candidates, Candidate{int32(id), logit})
		}
	}
	return m
}

// nearest keeps the fewest candidates that hold a share of the mass, and at least one, taking first those whose
// logits are nearest to centre. It counts them into bins by distance, and sorts only the bin where the share is reached.
func (s *Sampler) nearest(candidates []Candidate, m mass, centre, share float64) []Candidate {
	const lastBin, binsPerLogit = 1023, 32
	distance := func(c Candidate) float64 { return math.Abs(float64(c.Logit) - centre) }
	bin := func(c Candidate) int {
		if scaled := distance(c) * binsPerLogit; scaled < lastBin {
			return int(scaled)
		}
		return lastBin
	}
	var bins [lastBin + 1]float64
	for _, c := range candidates {
		bins[bin(c)] += weight(c.Logit, m.best)
	}
	edge, missing := 0, share*m.total
	for ; edge < lastBin && (bins[edge] < missing || bins[edge] == 0); edge++ {
		missing -= bins[edge]
	}
	kept := candidates[:0]
	s.border = s.border[:0]
	for _, c := range candidates {
		if b := bin(c); b < edge {
			kept = append(kept, c)
		} else if b == edge {
			s.border = append(s.border, c)
		}
	}
	slices.SortFunc(s.border, func(a, b Candidate) int { return cmp.Or(cmp.Compare(distance(a), distance(b)), likelierFirst(a, b)) })
	for _, c := range s.border {
		kept = append(kept, c)
		if missing -= weight(c.Logit, m.best); missing <= 0 {
			break
		}
	}
	return kept
}

func dropBelow(candidates []Candidate, least float64) []Candidate {
	return slices.DeleteFunc(candidates, func(c Candidate) bool { return float64(c.Logit) < least })
}

// dropTopChoices is XTC: of the candidates whose probability reaches the threshold, only the least likely stays.
func dropTopChoices(candidates []Candidate, threshold float64) []Candidate {
	m, last := weigh(candidates), likeliest(candidates)
	least := float64(m.best) + math.Log(threshold*m.total)
	for _, c := range candidates {
		if float64(c.Logit) >= least && likelierFirst(last, c) < 0 {
			last = c
		}
	}
	return slices.DeleteFunc(candidates, func(c Candidate) bool { return c.Logit >= last.Logit && likelierFirst(c, last) < 0 })
}
