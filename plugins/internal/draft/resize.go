package draft

import "slices"

const (
	// lastingSteps is how many steps share the price of a size that a network's guesses fill.
	lastingSteps = 8
	// worthAResize is the tokens that another drafter must promise, to disturb that size.
	worthAResize = 6
)

// resizes learns what it costs to change the size of the steps, on a target that keeps one graph: the first step at
// a new size builds it, and the second records it. A nil one is for a target where that costs nothing.
type resizes struct {
	// run steps in a row have had these rows. The first two took began.
	rows, run int
	began     [2]float64
	// byDrafts says that the run follows a step with drafts.
	byDrafts, drafted bool
	// samples has how much longer than the third step the first and the second took, in recent runs.
	samples [2][]float64
}

// observe takes a step's duration, and returns the part of it that a change of size is reckoned to have caused.
func (r *resizes) observe(requests, rows int, seconds float64) (extra float64) {
	if r == nil {
		return 0
	}
	if rows != r.rows {
		r.rows, r.run, r.byDrafts = rows, 0, r.drafted
	}
	r.drafted = rows > requests
	if r.run++; r.run <= len(r.began) {
		r.began[r.run-1] = seconds
		return min(r.extra(r.run-1), 0.9*seconds)
	}
	if r.run == len(r.began)+1 {
		const kept, mostSteps = 9, 4
		for i, samples := range r.samples {
			r.samples[i] = append(samples[max(len(samples)+1-kept, 0):], min(max(r.began[i]-seconds, 0), mostSteps*seconds))
		}
	}
	return 0
}

// interrupt is for a step that prefills, and so has a graph of its own.
func (r *resizes) interrupt() {
	if r != nil {
		r.rows, r.drafted = 0, false
	}
}

// known reports that a change has been timed, so that a size's own cost can be told from it.
func (r *resizes) known() bool { return r == nil || len(r.samples[0]) > 0 }

// extra is a median, as the first use of a size also loads its kernels.
func (r *resizes) extra(step int) float64 {
	if len(r.samples[step]) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(r.samples[step]))[(len(r.samples[step])-1)/2]
}

// steady rates a guess of a network that pays by its agreement, as its confidence would ask for another size at every step.
// Only the start of drafting needs both.
func (r *resizes) steady(g *guess, agreement float64) {
	if r == nil {
		return
	}
	if g.lasting = true; r.drafted || agreement < g.chance {
		g.chance = agreement
	}
}

// price is what the next step should be charged for having that many rows. Up to lasting rows, later steps are likely
// to have as many. Any more come of a passing chance, and so must also pay for the way back.
func (r *resizes) price(rows, lasting int) float64 {
	if r == nil || rows == r.rows {
		return 0
	}
	change := r.extra(0) + r.extra(1)
	if rows <= lasting {
		return change / lastingSteps
	}
	return 2 * change
}
