package draft

import "github.com/tacho/tacho/sdk"

// draftToken is a proposed token, with what is needed to estimate and learn its acceptance.
type draftToken struct {
	token  int32
	source sdk.DraftSource
	// chance is the probability that it is accepted, given that the tokens before it are.
	chance float64
	// acceptance is the rate that chance came from, and that the outcome updates.
	acceptance *acceptance
	// fromNetwork says that a draft model or head proposed it. Those will have drafts in the next steps too.
	fromNetwork bool
	// from is where lookup found it.
	from occurrence
}

// acceptance is an acceptance rate, as a moving average of recent outcomes.
type acceptance struct{ hits, trials float64 }

const (
	// priorWeight is how many outcomes the first estimate is worth.
	priorWeight = 4
	// rateWindow is about how many outcomes the average covers.
	rateWindow = 40
)

// newAcceptance returns a rate that starts at prior.
func newAcceptance(prior float64) acceptance { return acceptance{prior * priorWeight, priorWeight} }

func acceptancesOf(priors ...float64) (all []acceptance) {
	for _, prior := range priors {
		all = append(all, newAcceptance(prior))
	}
	return all
}

// chance is the present estimate.
func (o *acceptance) chance() float64 { return o.hits / o.trials }

// observe records whether a draft token was accepted.
func (o *acceptance) observe(hit bool) {
	const kept = 1 - 1.0/rateWindow
	o.hits, o.trials = o.hits*kept, o.trials*kept+1
	if hit {
		o.hits++
	}
}

// discount keeps each rate, but lowers its weight to that of a few outcomes.
func discount(all []acceptance) {
	for i, o := range all {
		if share := 2 * priorWeight / o.trials; share < 1 {
			all[i] = acceptance{o.hits * share, o.trials * share}
		}
	}
}

// score compares a draft with the sampled tokens, and updates the acceptance rates. It returns how many tokens it
// compared, and how many of them matched. This works for draft tokens that were never verified too, at no cost.
func score(draft []draftToken, sampled []int32) (compared, accepted int) {
	for i, g := range draft[:min(len(draft), len(sampled))] {
		hit := g.token == sampled[i]
		if g.acceptance.observe(hit); !hit {
			return i + 1, i
		}
		compared, accepted = i+1, i+1
	}
	return compared, accepted
}
