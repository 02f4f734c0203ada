package draft

import (
	"cmp"
	"slices"
)

// planReplays is [costs.plan] for a target that replays. Each length of draft takes it a pass, so a sequence gets
// either the step's one length or no draft. A replay is reckoned as a step of its tokens, though it has no logits.
func (c *costs) planReplays(guesses [][]guess, maxRows int, spent float64) (counts []int, rate float64) {
	type draft struct {
		sequence int
		// holds is the chance that all its guesses do. The others are expected values.
		holds, tokens, replay float64
	}
	base, drafts := len(guesses), make([]draft, len(guesses))
	for i := range drafts {
		drafts[i] = draft{sequence: i, holds: 1}
	}
	plain, lasting := c.seconds(base), lastingRows(guesses)
	counts, rate = make([]int, base), float64(base)/(plain+c.resizes.price(base, lasting)+spent)
	worth := func(d draft) float64 { return d.tokens - d.replay*float64(base)/plain }
	for length := 1; base+length <= maxRows; length++ {
		if drafts = slices.DeleteFunc(drafts, func(d draft) bool { return len(guesses[d.sequence]) < length }); len(drafts) == 0 {
			break
		}
		replay := c.seconds(length)
		for i := range drafts {
			d := &drafts[i]
			holds := d.holds * guesses[d.sequence][length-1].chance
			d.holds, d.tokens, d.replay = holds, d.tokens+holds, d.replay+(d.holds-holds)*replay
		}
		if size := 1 + length; base == 1 && size > c.align && size%c.align != 0 {
			continue
		}
		slices.SortStableFunc(drafts, func(a, b draft) int { return cmp.Compare(worth(b), worth(a)) })
		tokens, replays := float64(base), 0.0
		for i, d := range drafts[:min(len(drafts), (maxRows-base)/length)] {
			tokens, replays = tokens+d.tokens, replays+d.replay
			var seconds float64
			switch all := i+1 == base; {
			case all && length <= c.undo:
				seconds = c.seconds(base * (1 + length))
			case all:
				seconds = c.seconds(base*(1+length)) + replays
			default:
				seconds = plain + c.seconds((i+1)*length) + replays
			}
			resizing := c.resizes.price(base+(i+1)*length, lasting)
			sure := length == 1 && i+1 == base && d.holds >= nearlyCertain && resizing == 0
			if candidate := tokens / (seconds + resizing + spent); candidate > rate || sure {
				clear(counts)
				for _, chosen := range drafts[:i+1] {
					counts[chosen.sequence] = length
				}
				rate = candidate
			}
		}
	}
	return counts, rate
}
