package sample

import (
	"math"
	"slices"
)

// Stage is one sampler of the chain.
type Stage int

// The stages, in their usual order.
const (
	Penalties Stage = iota
	Repeats
	TopNSigma
	TopK
	Typical
	TopP
	MinP
	XTC
	Infill
	Temperature
)

// Stages lists those of the default chain, in order. Infill runs only where it is named.
func Stages() []Stage {
	return []Stage{Penalties, Repeats, TopNSigma, TopK, Typical, TopP, MinP, XTC, Temperature}
}

// Arrange runs those stages in that order, and turns the others off.
func (s *Settings) Arrange(chain []Stage) {
	var order []Stage
	s.infills = slices.Contains(chain, Infill)
	for _, stage := range chain {
		if s.on(stage) && !slices.Contains(order, stage) {
			order = append(order, stage)
		}
	}
	for _, stage := range Stages() {
		if !slices.Contains(chain, stage) {
			s.turnOff(stage)
		}
	}
	if !slices.IsSorted(order) {
		s.order = order
	}
}

func (s *Settings) on(stage Stage) bool {
	return [...]bool{
		Penalties: s.RepeatPenalty != 1 && s.RepeatWindow != 0 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0,
		Repeats:   s.DRY.Multiplier > 0 && s.DRY.Window != 0,
		TopNSigma: s.TopNSigma > 0, TopK: s.TopK > 0, Typical: s.TypicalP < 1, TopP: s.TopP < 1, MinP: s.MinP > 0,
		XTC: s.XTCProbability > 0, Infill: s.infills, Temperature: s.Temperature != 1,
	}[stage]
}

func (s *Settings) turnOff(stage Stage) {
	switch stage {
	case Penalties:
		s.RepeatPenalty, s.PresencePenalty, s.FrequencyPenalty = 1, 0, 0
	case Repeats:
		s.DRY.Multiplier = 0
	case TopNSigma:
		s.TopNSigma = 0
	case TopK:
		s.TopK = 0
	case Typical:
		s.TypicalP = 1
	case TopP:
		s.TopP = 1
	case MinP:
		s.MinP = 0
	case XTC:
		s.XTCProbability = 0
	case Temperature:
		s.Temperature = 1
	}
}

// truncateInOrder is truncate for a request with its own order of samplers. It applies the temperature too, and takes
// none of the usual order's short cuts.
func (s *Sampler) truncateInOrder(logits []float32, history []int32, xtc bool) []Candidate {
	s.candidates = s.candidates[:0]
	for id, logit := range logits {
		if logit > impossible {
			s.candidates = append(s.candidates, Candidate{int32(id), min(logit, math.MaxFloat32)})
		}
	}
	kept := s.candidates
	for i := 0; i < len(s.order) && len(kept) > 1; i++ {
		switch best := likeliest(kept); s.order[i] {
		case Penalties:
			s.rescore(kept, len(logits), history, s.penalize)
		case Repeats:
			s.rescore(kept, len(logits), history, s.penalizeRepeats)
		case TopNSigma:
			kept = dropBelow(kept, float64(best.Logit)-s.TopNSigma*deviation(s.logitsOf(kept)))
		case TopK:
			kept = s.topOf(kept, s.TopK)
		case Typical:
			m := weigh(kept)
			kept = s.nearest(kept, m, m.typicalLogit(), s.TypicalP)
		case TopP:
			kept = s.nearest(kept, weigh(kept), float64(best.Logit), s.TopP)
		case MinP:
			kept = dropBelow(kept, float64(best.Logit)+math.Log(s.MinP))
		case XTC:
			if xtc {
				kept = dropTopChoices(kept, s.XTCThreshold)
			}
		case Infill:
			kept = s.infill(kept)
		case Temperature:
			if s.Temperature == 0 {
				return append(kept[:0], best)
			}
			// Subtracting the best logit keeps a low temperature from overflowing, but a later repeat penalty needs
			// each logit's sign.
			zero := float64(best.Logit)
			if slices.Contains(s.order[i:], Penalties) {
				zero = 0
			}
			for i, c := range kept {
				kept[i].Logit = finite((float64(c.Logit) - zero) / s.Temperature)
			}
		}
	}
	return kept
}

// topOf keeps the k likeliest.
func (s *Sampler) topOf(kept []Candidate, k int) []Candidate {
	s.border = Top(s.border, s.logitsOf(kept), min(k, len(kept)))
	for i, c := range s.border {
		s.border[i] = kept[c.ID]
	}
	return append(kept[:0], s.border...)
}

func finite(logit float64) float32 {
	return float32(min(max(logit, -math.MaxFloat32), math.MaxFloat32))
}

// rescore applies a penalty, which finds tokens by their ids, to the candidates from a row of that width.
func (s *Sampler) rescore(kept []Candidate, width int, history []int32, penalty func([]int32, func(int32) float32, func(int32, float64))) {
	s.row = slices.Grow(s.row[:0], width)[:width]
	for _, c := range kept {
		s.row[c.ID] = c.Logit
	}
	penalty(history, func(id int32) float32 { return s.row[id] }, func(id int32, logit float64) { s.row[id] = finite(logit) })
	for i, c := range kept {
		kept[i].Logit = s.row[c.ID]
	}
}

func (s *Sampler) logitsOf(candidates []Candidate) []float32 {
	s.row = s.row[:0]
	for _, c := range candidates {
		s.row = append(s.row, c.Logit)
	}
	return s.row
}
