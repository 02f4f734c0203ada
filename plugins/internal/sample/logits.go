package sample

import (
	"cmp"
	"math"
)

// Candidate is a token and its logit.
type Candidate struct {
	ID    int32
	Logit float32
}

var impossible = float32(math.Inf(-1))

// LogSumExp returns the number to subtract from a logit of the row to get its log probability.
func LogSumExp(logits []float32) float64 {
	best := impossible
	if top := Top(nil, logits, 1); len(top) > 0 {
		best = top[0].Logit
	}
	return float64(best) + math.Log(weighRow(logits, best, math.Inf(-1)).total)
}

// mass holds the sums of a softmax, with weights scaled so that the best logit has weight 1.
type mass struct {
	best  float32
	total float64
	// moment is the sum of each weight times its logarithm.
	moment float64
}

func (m mass) plus(logit float32) mass {
	gap := float64(logit) - float64(m.best)
	w := math.Exp(gap)
	return mass{m.best, m.total + w, m.moment + w*gap}
}

// typicalLogit is the logit of a token whose surprise equals the entropy.
func (m mass) typicalLogit() float64 { return float64(m.best) + m.moment/m.total }

func weigh(candidates []Candidate) mass {
	m := mass{best: likeliest(candidates).Logit}
	for _, c := range candidates {
		m = m.plus(c.Logit)
	}
	return m
}

// weighRow returns the mass of a row, without the logits below least.
func weighRow(logits []float32, best float32, least float64) mass {
	// What lies this far below the best adds under 1e-5 to the total of even a huge vocabulary.
	m, least := mass{best: best}, max(least, float64(best)-24)
	for _, logit := range logits {
		if float64(logit) >= least {
			m = m.plus(logit)
		}
	}
	return m
}

// deviation is the standard deviation of the possible tokens' logits.
func deviation(logits []float32) float64 {
	var count, sum, squares float64
	for _, logit := range logits {
		if x := float64(logit); logit > impossible {
			count, sum, squares = count+1, sum+x, squares+x*x
		}
	}
	return math.Sqrt(max(squares-sum*sum/count, 0) / count)
}

func likeliest(candidates []Candidate) Candidate {
	best := candidates[0]
	for _, c := range candidates {
		if c.Logit >= best.Logit && likelierFirst(c, best) < 0 {
			best = c
		}
	}
	return best
}

func weight(logit, best float32) float64 { return math.Exp(float64(logit - best)) }

func likelierFirst(a, b Candidate) int {
	return cmp.Or(cmp.Compare(b.Logit, a.Logit), cmp.Compare(a.ID, b.ID))
}
