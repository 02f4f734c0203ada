package draft

import (
	"cmp"
	"slices"
)

// nearlyCertain is the chance from which one draft token is verified whatever the measured costs say. That wastes at
// most a tenth of a row on average. Without it, a few stalls of the machine would stop drafting until their
// measurements were stale.
const nearlyCertain = 0.9

// margin is the factor by which drafts must beat plain decoding, since the best of many noisy estimates is too
// optimistic.
const margin = 1.03

// plan chooses how many tokens of each sequence's draft to verify, so as to get the most expected tokens a second, and
// returns that rate too. Each sequence has one row anyway. The step may have maxRows in all, and spent is the time that
// went into drafting.
func (c *costs) plan(drafts [][]draftToken, maxRows int, spent float64) (counts []int, rate float64) {
	base := len(drafts)
	counts, maxRows = make([]int, base), min(maxRows, len(c.sizes)-1)
	if c.scale == 0 || base >= len(c.sizes) {
		return counts, 0
	} else if c.replays {
		return c.planReplays(drafts, maxRows, spent)
	}
	type row struct {
		sequence int
		gain     float64
	}
	var rows []row
	for sequence, run := range drafts {
		gain := 1.0
		for _, g := range run {
			gain *= g.chance
			rows = append(rows, row{sequence, gain})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.gain, a.gain) })
	tokens, best := float64(base), 0
	steadyRows := networkRows(drafts)
	rate = margin * tokens / (c.seconds(base) + c.resizes.price(base, steadyRows) + spent)
	for i, r := range rows[:max(min(len(rows), maxRows-base), 0)] {
		tokens += r.gain
		if size := base + i + 1; size < c.align || size%c.align == 0 {
			resizing := c.resizes.price(size, steadyRows)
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

// networkRows counts the rows that a step would have with only the networks' draft tokens.
func networkRows(drafts [][]draftToken) int {
	rows := len(drafts)
	for _, run := range drafts {
		for _, g := range run {
			if g.fromNetwork {
				rows++
			}
		}
	}
	return rows
}
