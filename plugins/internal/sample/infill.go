package sample

import (
	"slices"
	"strings"
)

const (
	// infillFloor is the least probability of a token that the infill sampler keeps.
	infillFloor = 0.2
	// maxMerged bounds the candidates that are compared with each other, where no top-k has come before.
	maxMerged = 256
)

// infill is llama.cpp's sampler of that name. It ends the reply if an end token is likely, or if no other token is. A
// token's probability is merged with those of the tokens that begin with it, and only the likeliest remain.
func (s *Sampler) infill(kept []Candidate) []Candidate {
	m, ends := weigh(kept), 0.0
	isEnd := func(c Candidate) bool { return slices.Contains(s.Ends, c.ID) }
	for _, c := range kept {
		if isEnd(c) {
			ends += weight(c.Logit, m.best)
		}
	}
	if 3*ends*float64(len(kept)) > m.total-ends {
		return slices.DeleteFunc(kept, func(c Candidate) bool { return !isEnd(c) })
	}
	if len(kept) > maxMerged {
		kept = s.topOf(kept, maxMerged)
	}
	slices.SortFunc(kept, likelierFirst)
	shares := s.mergeByPrefix(kept, m)

	likely, total := 0, 0.0
	for i, c := range kept {
		if isEnd(c) {
			total += shares[i]
		} else if shares[i] >= infillFloor {
			likely, total = likely+1, total+shares[i]
		}
	}
	if likely == 0 {
		if s.end >= 0 {
			return append(kept[:0], Candidate{ID: s.end})
		}
		return kept
	}
	least, n := max(infillFloor, total/float64(likely+1)), 0
	for i, c := range kept {
		if isEnd(c) || shares[i] >= least {
			kept[n], n = c, n+1
		}
	}
	return kept[:n]
}

// mergeByPrefix returns the candidates' probabilities. Where one token's text is a prefix of another's, the likelier of
// the two gets both probabilities.
func (s *Sampler) mergeByPrefix(sorted []Candidate, m mass) []float64 {
	shares, texts := make([]float64, len(sorted)), make([]string, len(sorted))
	for i, c := range sorted {
		shares[i], texts[i] = weight(c.Logit, m.best)/m.total, s.InfillText(c.ID)
	}
	for short := range sorted {
		for long := 0; long < len(sorted) && texts[short] != ""; long++ {
			if long == short || !strings.HasPrefix(texts[long], texts[short]) {
				continue
			}
			winner, loser := short, long
			if shares[long] > shares[short] {
				winner, loser = long, short
			}
			shares[winner], shares[loser], texts[loser] = shares[winner]+shares[loser], 0, ""
		}
	}
	return shares
}

// findEnd chooses the end token that the infill sampler may fall back on, or −1 if all are banned.
func (s *Sampler) findEnd(logit func(id int32) float32) {
	s.end = -1
	if at := slices.IndexFunc(s.Ends, func(id int32) bool { return logit(id) > impossible }); at >= 0 {
		s.end = s.Ends[at]
	}
}
