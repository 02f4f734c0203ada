package draft

import "github.com/tacho/tacho/sdk"

// guess is a draft token.
type guess struct {
	token  int32
	source sdk.DraftSource
	// chance is the probability that it is right if the guesses before it are.
	chance float64
	// odds is where chance came from, and what learns from the outcome.
	odds *odds
	// lasting says that it is a network's, which will have guesses in the next steps too.
	lasting bool
	// from is where lookup found it.
	from place
}

// odds is a probability that follows recent outcomes.
type odds struct{ hits, trials float64 }

const (
	// priorWeight is how many outcomes the first estimate is worth.
	priorWeight = 4
	// memory is about how many outcomes are remembered.
	memory = 40
)

// newOdds starts from an estimate.
func newOdds(prior float64) odds { return odds{prior * priorWeight, priorWeight} }

func oddsOf(priors ...float64) (all []odds) {
	for _, prior := range priors {
		all = append(all, newOdds(prior))
	}
	return all
}

// chance is the present estimate.
func (o *odds) chance() float64 { return o.hits / o.trials }

// observe takes one outcome.
func (o *odds) observe(hit bool) {
	const kept = 1 - 1.0/memory
	o.hits, o.trials = o.hits*kept, o.trials*kept+1
	if hit {
		o.hits++
	}
}

// loosen keeps the estimates, at a few outcomes' worth.
func loosen(all []odds) {
	for i, o := range all {
		if share := 2 * priorWeight / o.trials; share < 1 {
			all[i] = odds{o.hits * share, o.trials * share}
		}
	}
}

// judge teaches the guesses' sources what was sampled in their place, and returns how many were judged and
// how many of those were right. Guesses that were never checked teach too, at no cost.
func judge(guesses []guess, sampled []int32) (judged, right int) {
	for i, g := range guesses[:min(len(guesses), len(sampled))] {
		hit := g.token == sampled[i]
		if g.odds.observe(hit); !hit {
			return i + 1, i
		}
		judged, right = i+1, i+1
	}
	return judged, right
}
