package draft

import (
	"cmp"
	"slices"
)

// nearlyCertain is the chance from which one guess is checked whatever was measured. It can lose a tenth of a row, and
// without it a few stalls of the machine would end drafting until their measurements were stale.
const nearlyCertain = 0.9

// margin is what drafts must beat plain decoding by. Of many rough estimates, the best is too good.
const margin = 1.03

// plan chooses how many of each sequence's guesses to check, for the most expected tokens a second, and
// returns that rate too. Each sequence has one row anyway, the step may have maxRows in all, and spent is
// the time that went into drafting.
func (c *costs) plan(guesses [][]guess, maxRows int, spent float64) (counts []int, rate float64) {
	base := len(guesses)
	counts, maxRows = make([]int, base), min(maxRows, len(c.sizes)-1)
	if c.scale == 0 || base >= len(c.sizes) {
		return counts, 0
	} else if c.replays {
		return c.planReplays(guesses, maxRows, spent)
	}
	type row struct {
		sequence int
		gain     float64
	}
	var rows []row
	for sequence, run := range guesses {
		gain := 1.0
		for _, g := range run {
			gain *= g.chance
			rows = append(rows, row{sequence, gain})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.gain, a.gain) })
	tokens, best := float64(base), 0
	lasting := lastingRows(guesses)
	rate = margin * tokens / (c.seconds(base) + c.resizes.price(base, lasting) + spent)
	for i, r := range rows[:max(min(len(rows), maxRows-base), 0)] {
		tokens += r.gain
		if size := base + i + 1; size < c.align || size%c.align == 0 {
			resizing := c.resizes.price(size, lasting)
			if candidate := tokens / (c.seconds(size) + resizing + spent); candidate > rate || best == 0 && r.gain >= nearlyCertain && resizing == 0 {
				best, rate = i+1, candidate
			}
		}
	}
	for _, r := range rows[:best] {
		counts[r.sequence]++
	}
	return counts, rate
}

// lastingRows counts a step's rows as far as a network fills them.
func lastingRows(guesses [][]guess) int {
	rows := len(guesses)
	for _, run := range guesses {
		for _, g := range run {
			if g.lasting {
				rows++
			}
		}
	}
	return rows
}
