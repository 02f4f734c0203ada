package draft

import "slices"

const (
	// amortizedSteps is how many steps share the cost of changing to a size that a network's drafts fill.
	amortizedSteps = 8
	// minGainForResize is how many accepted tokens another drafter must expect, to be allowed to change that size.
	minGainForResize = 6
)

// resizes learns the cost of changing the step size, on a target that keeps one graph: the first step at a new size
// builds the graph, and the second records it. It is nil for a target where a change costs nothing.
type resizes struct {
	// run counts the consecutive steps of this many rows, and began holds the durations of the first two.
	rows, run int
	began     [2]float64
	// byDrafts says that the run follows a step with drafts, and drafted that the last step had some.
	byDrafts, drafted bool
	// samples has how much longer than the third step the first and the second took, in recent runs.
	samples [2][]float64
}

// observe records a step's duration, and returns the part of it that a change of size is estimated to have caused.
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

// interrupt records a step that prefills, and so has a graph of its own.
func (r *resizes) interrupt() {
	if r != nil {
		r.rows, r.drafted = 0, false
	}
}

// known reports whether a change has been timed, so that its cost can be told apart from a size's own.
func (r *resizes) known() bool { return r == nil || len(r.samples[0]) > 0 }

// extra is the added duration of the first or second step at a new size. It is a median, as the first use of a size
// also loads its kernels.
func (r *resizes) extra(step int) float64 {
	if len(r.samples[step]) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(r.samples[step]))[(len(r.samples[step])-1)/2]
}

// stabilize gives a network's draft token the acceptance rate of its depth as its chance. The network's confidence
// varies, and would ask for another step size each time. To start drafting, both figures must be high enough.
func (r *resizes) stabilize(g *draftToken, depthRate float64) {
	if r == nil {
		return
	}
	if g.fromNetwork = true; r.drafted || depthRate < g.chance {
		g.chance = depthRate
	}
}

// price is the resize cost to charge the next step if it has that many rows. A size up to steadyRows is likely to last,
// so its cost is amortized. A larger one is likely to last one step, and must also pay for changing back.
func (r *resizes) price(rows, steadyRows int) float64 {
	if r == nil || rows == r.rows {
		return 0
	}
	change := r.extra(0) + r.extra(1)
	if rows <= steadyRows {
		return change / amortizedSteps
	}
	return 2 * change
}
