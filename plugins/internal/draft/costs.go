package draft

import "slices"

const (
	// rowCost is the assumed cost of one more row, as a share of a one-row step, until that is measured.
	rowCost    = 0.15
	maxRowCost = 0.5
	// unmeasuredDiscount lowers the estimate for a step size that has not been measured, so that the size gets tried.
	unmeasuredDiscount = 0.9
	// staleAfter is the number of steps after which a size's measurement is dropped, so that the size is tried again.
	staleAfter = 400
	// retryAfter replaces staleAfter for a first measurement that was slower than expected.
	retryAfter = 8
)

// costs learns how long a decode step takes for each number of rows. On a CPU that is far from linear: kernels take
// rows in groups, and the remainder one by one.
type costs struct {
	// base is the number of requests, and so of rows in a step without drafts.
	base, align int
	// These are explained at [Target].
	replays bool
	undo    int
	resizes *resizes
	// A step takes scale × its size's relative cost. scale tracks what affects all sizes, such as the length of the
	// context and the load on the machine.
	scale float64
	sizes []size
	// steps counts the observed steps, and lastRows is the size of the last.
	steps, lastRows int
}

type size struct {
	relative float64
	lastSeen int
}

// newCosts covers steps of up to most rows, on kernels that take align rows at a time.
func newCosts(most, align int) *costs {
	return &costs{base: 1, align: max(align, 1), sizes: make([]size, most+1)}
}

// observe records the duration of a step.
func (c *costs) observe(rows int, seconds float64) {
	if rows >= len(c.sizes) || seconds <= 0 {
		return
	}
	relative, known := c.relative(rows), c.known(rows)
	if c.scale == 0 {
		c.scale = seconds / relative
	}
	ratio := seconds / (c.scale * relative)
	if known {
		// One stall of the machine must not rule a size out.
		ratio = min(max(ratio, 0.5), 1.5)
		// A size's own cost can be told apart from the scale only when the size has just changed.
		if c.scale *= 1 + (ratio-1)*0.25; rows != c.lastRows {
			relative *= 1 + (ratio-1)*0.2
		}
	} else {
		relative *= min(ratio, 2)
	}
	c.steps, c.lastRows = c.steps+1, rows
	seen := c.steps
	// The first step with drafts may have loaded kernels or touched new memory, and all other sizes are estimated from
	// it.
	if rows > c.base && ratio > 1.25 && !slices.ContainsFunc(c.sizes[c.base+1:], func(s size) bool { return s.relative > 0 }) {
		seen -= staleAfter - retryAfter
	}
	c.sizes[rows] = size{relative, seen}
}

// baselineDue reports whether a step without drafts should be timed now. All gains are measured against that step. The
// first timings come sooner, as the machine may have been cold.
func (c *costs) baselineDue() bool {
	if c.base >= len(c.sizes) {
		return true
	}
	last := c.sizes[c.base].lastSeen
	if c.resizes != nil {
		// Each timing costs two changes of step size, so it is done rarely.
		return last == 0 || c.steps-last >= staleAfter-1
	}
	return last == 0 || c.steps-last >= min(8*last, staleAfter/4)
}

// seconds estimates a step's duration. It is 0 until a step has been observed.
func (c *costs) seconds(rows int) float64 {
	if c.known(rows) {
		return c.scale * c.relative(rows)
	}
	return c.scale * c.relative(rows) * unmeasuredDiscount
}

func (c *costs) known(rows int) bool {
	return c.sizes[rows].relative > 0 && c.steps-c.sizes[rows].lastSeen < staleAfter
}

// relative returns a size's measured relative cost, or else estimates it from the line through the two nearest measured
// sizes.
func (c *costs) relative(rows int) float64 {
	if c.known(rows) {
		return c.sizes[rows].relative
	}
	nearest := func(from, step int) int {
		for ; from > 0 && from < len(c.sizes); from += step {
			// A size that is not a multiple of align says little about one that is.
			if c.known(from) && (from == c.base || from%c.align == 0 || rows%c.align != 0) {
				return from
			}
		}
		return 0
	}
	a, b := nearest(rows, -1), nearest(rows, 1)
	if b == 0 {
		// The smallest size gives a steadier slope than a neighbour would.
		a, b = nearest(1, 1), a
	}
	assumed := func(rows int) float64 { return 1 + rowCost*float64(rows-1) }
	switch {
	case b == 0:
		return assumed(rows)
	case a == 0 || a == b:
		return c.sizes[b].relative * assumed(rows) / assumed(b)
	}
	low, high := c.sizes[a].relative, c.sizes[b].relative
	slope := max(high-low, 0) / float64(b-a)
	if rows > b {
		// Small steps say little about large ones, so cap the slope until those have been tried.
		slope = min(slope, maxRowCost*low/float64(a))
	}
	return high + slope*float64(rows-b)
}
