package draft

import "slices"

const (
	// rowCost is the assumed cost of one more row, as a share of a one-row step, until that is measured.
	rowCost    = 0.15
	maxRowCost = 0.5
	// untried flatters a size that has not been measured, so that it gets its turn.
	untried = 0.9
	// staleAfter is the number of steps after which a size's measurement is dropped, and so tried anew.
	staleAfter = 400
	// retryAfter is the same for a first measurement that was slower than expected.
	retryAfter = 8
)

// costs learns how long a decoding step takes, by its number of rows. On a CPU that is far from a line:
// kernels take rows in groups, and the remainder one by one.
type costs struct {
	// base is the number of requests, and so of rows in a step without drafts.
	base, align int
	// These are explained at [Target].
	replays bool
	undo    int
	resizes *resizes
	// A step takes scale × its size's shape. The scale follows what affects all sizes, such as the
	// length of the context and the load on the machine.
	scale float64
	sizes []size
	// steps have been observed, and the last had lastRows.
	steps, lastRows int
}

type size struct {
	shape    float64
	lastSeen int
}

// newCosts covers steps of up to most rows, on kernels that take align rows at a time.
func newCosts(most, align int) *costs {
	return &costs{base: 1, align: max(align, 1), sizes: make([]size, most+1)}
}

// observe takes the duration of a step.
func (c *costs) observe(rows int, seconds float64) {
	if rows >= len(c.sizes) || seconds <= 0 {
		return
	}
	shape, known := c.shape(rows), c.known(rows)
	if c.scale == 0 {
		c.scale = seconds / shape
	}
	surprise := seconds / (c.scale * shape)
	if known {
		// One stall of the machine must not condemn a size.
		surprise = min(max(surprise, 0.5), 1.5)
		// Only a change of size tells a size's cost from the scale.
		if c.scale *= 1 + (surprise-1)*0.25; rows != c.lastRows {
			shape *= 1 + (surprise-1)*0.2
		}
	} else {
		shape *= min(surprise, 2)
	}
	c.steps, c.lastRows = c.steps+1, rows
	seen := c.steps
	// The first step with drafts may have loaded kernels or touched new memory, and all sizes would be judged by it.
	if rows > c.base && surprise > 1.25 && !slices.ContainsFunc(c.sizes[c.base+1:], func(s size) bool { return s.shape > 0 }) {
		seen -= staleAfter - retryAfter
	}
	c.sizes[rows] = size{shape, seen}
}

// isDue says that the step without drafts is to be timed. All gains are reckoned against it.
// The first times come sooner, as the machine may have been cold.
func (c *costs) isDue() bool {
	if c.base >= len(c.sizes) {
		return true
	}
	last := c.sizes[c.base].lastSeen
	if c.resizes != nil {
		// Each time costs two changes of size.
		return last == 0 || c.steps-last >= staleAfter-1
	}
	return last == 0 || c.steps-last >= min(8*last, staleAfter/4)
}

// seconds estimates a step's duration. It is 0 until a step has been observed.
func (c *costs) seconds(rows int) float64 {
	if c.known(rows) {
		return c.scale * c.shape(rows)
	}
	return c.scale * c.shape(rows) * untried
}

func (c *costs) known(rows int) bool {
	return c.sizes[rows].shape > 0 && c.steps-c.sizes[rows].lastSeen < staleAfter
}

// shape is measured, or else lies on the line through the two nearest sizes that are.
func (c *costs) shape(rows int) float64 {
	if c.known(rows) {
		return c.sizes[rows].shape
	}
	nearest := func(from, step int) int {
		for ; from > 0 && from < len(c.sizes); from += step {
			// A size with a remainder says little about one without.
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
		return c.sizes[b].shape * assumed(rows) / assumed(b)
	}
	low, high := c.sizes[a].shape, c.sizes[b].shape
	slope := max(high-low, 0) / float64(b-a)
	if rows > b {
		// Small steps say little about large ones, so those get the benefit of the doubt until they are tried.
		slope = min(slope, maxRowCost*low/float64(a))
	}
	return high + slope*float64(rows-b)
}
