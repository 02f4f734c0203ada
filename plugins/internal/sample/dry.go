package sample

import (
	"bytes"
	"math"
	"slices"
	"strings"
)

// MaxRepeat is the longest repeat that DRY measures, in tokens. It bounds the search for breakers.
const MaxRepeat = 512

// DRY ("don't repeat yourself") penalises a token that would continue a repeat of earlier text.
type DRY struct {
	// A Multiplier of 0 or less turns it off.
	Multiplier, Base float64
	// AllowedLength is the shortest repeat whose continuation is penalised.
	AllowedLength int
	// Window is how many of the latest tokens of prompt and reply are searched; a negative one is all.
	Window int
	// Breakers are texts, none of them empty, that a repeat cannot span.
	Breakers []string
	Piece    func(id int32) string
}

func (d *DRY) penalty(length int) float64 {
	return d.Multiplier * math.Pow(d.Base, float64(length-d.AllowedLength))
}

// repeats maps each token that would continue a long enough repeat to the length of the longest.
// It is the Z algorithm, run backwards from the window's end, and so takes linear time.
func (s *Sampler) repeats(window []int32) map[int32]int {
	clear(s.counts)
	limit := s.sinceBreak(window)
	if limit < s.DRY.AllowedLength {
		return nil
	}
	// lengths[back] counts the tokens that agree between the window's end and the place that far before it.
	// The match that has reached furthest covers the distances from near to far.
	var lengths [MaxRepeat]int
	last, near, far := len(window)-1, 0, 0
	for back := 1; back <= last; back++ {
		n := 0
		if back < far {
			n = min(lengths[back-near], far-back)
		}
		for n < limit && back+n <= last && window[last-n] == window[last-back-n] {
			n++
		}
		if back+n > far {
			near, far = back, back+n
		}
		if back < MaxRepeat {
			lengths[back] = n
		}
		if next := window[last-back+1]; n >= s.DRY.AllowedLength && next >= 0 {
			s.counts[next] = max(s.counts[next], n)
		}
	}
	return s.counts
}

// sinceBreak counts the tokens, up to MaxRepeat, after the last one in which a breaker or an image ends.
func (s *Sampler) sinceBreak(window []int32) int {
	start := len(window)
	for start > 0 && len(window)-start < MaxRepeat && window[start-1] >= 0 {
		start--
	}
	s.text = s.text[:0]
	for _, id := range window[start:] {
		s.text = append(s.text, s.DRY.Piece(id)...)
	}
	broken := 0
	for _, breaker := range s.DRY.Breakers {
		from := max(broken-len(breaker), 0)
		if at := bytes.LastIndex(s.text[from:], []byte(breaker)); at >= 0 {
			broken = from + at + len(breaker)
		}
	}
	for ; broken > 0; start++ {
		broken -= len(s.DRY.Piece(window[start]))
	}
	return len(window) - start
}

// holdsBreaker reports whether a token contains a breaker. Such a token ends any repeat, and so is never penalised.
func (s *Sampler) holdsBreaker(id int32) bool {
	holds, known := s.breaking[id]
	if !known {
		spelling := s.DRY.Piece(id)
		holds = slices.ContainsFunc(s.DRY.Breakers, func(breaker string) bool { return strings.Contains(spelling, breaker) })
		s.breaking[id] = holds
	}
	return holds
}
