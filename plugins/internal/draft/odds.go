// Package draft guesses a reply's next tokens, learns how often such guesses hold, and decides how many of
// them are worth checking.
package draft

// Guess is a draft token.
type Guess struct {
	Token int32
	// Chance is the probability that it is right if the guesses before it are.
	Chance float64
	// odds is where Chance came from, and what learns from the outcome.
	odds *Odds
	// from is where a Lookup found it.
	from place
}

// Odds is a probability that follows recent outcomes.
type Odds struct{ hits, trials float64 }

const (
	// priorWeight is how many outcomes the first estimate is worth.
	priorWeight = 4
	// memory is about how many outcomes are remembered.
	memory = 40
)

// NewOdds starts from an estimate.
func NewOdds(prior float64) Odds { return Odds{prior * priorWeight, priorWeight} }

// Chance is the present estimate.
func (o *Odds) Chance() float64 { return o.hits / o.trials }

// Observe takes one outcome.
func (o *Odds) Observe(hit bool) {
	const kept = 1 - 1.0/memory
	o.hits, o.trials = o.hits*kept, o.trials*kept+1
	if hit {
		o.hits++
	}
}

// Confidence learns what a draft model's probability for its own token says about the target's choice.
type Confidence struct{ bands [5]Odds }

// NewConfidence starts by trusting the draft model.
func NewConfidence() *Confidence {
	var c Confidence
	for i, prior := range [...]float64{0.35, 0.5, 0.65, 0.8, 0.95} {
		c.bands[i] = NewOdds(prior)
	}
	return &c
}

// Guess rates a token to which the draft model gave that probability.
func (c *Confidence) Guess(token int32, probability float64) Guess {
	odds := &c.bands[min(max(int(probability*float64(len(c.bands))), 0), len(c.bands)-1)]
	return Guess{Token: token, Chance: odds.Chance(), odds: odds}
}

// Judge teaches the guesses' sources what was sampled in their place, and returns how many were judged and
// how many of those were right. Guesses that were never checked teach too, at no cost.
func Judge(guesses []Guess, sampled []int32) (judged, right int) {
	for i, g := range guesses[:min(len(guesses), len(sampled))] {
		hit := g.Token == sampled[i]
		g.odds.Observe(hit)
		if g.from.observe(hit); !hit {
			return i + 1, i
		}
		judged, right = i+1, i+1
	}
	return judged, right
}
