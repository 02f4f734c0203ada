package draft

import (
	"cmp"
	"slices"
)

// planReplays is [costs.plan] for a target with [Target.Replays]. Each draft length takes a pass of its own, so a
// sequence gets either the step's one length or no draft. A replay is costed as a step of its tokens, though it needs
// no logits.
func (c *costs) planReplays(drafts [][]draftToken, maxRows int, spent float64) (counts []int, rate float64) {
	type option struct {
		sequence int
		// allAccepted is the chance that the whole draft is accepted. tokens and replay are expected values.
		allAccepted, tokens, replay float64
	}
	base, options := len(drafts), make([]option, len(drafts))
	for i := range options {
		options[i] = option{sequence: i, allAccepted: 1}
	}
	plain, steadyRows := c.seconds(base), networkRows(drafts)
	counts, rate = make([]int, base), float64(base)/(plain+c.resizes.price(base, steadyRows)+spent)
	worth := func(d option) float64 { return d.tokens - d.replay*float64(base)/plain }
	for length := 1; base+length <= maxRows; length++ {
		if options = slices.DeleteFunc(options, func(d option) bool { return len(drafts[d.sequence]) < length }); len(options) == 0 {
			break
		}
		replay := c.seconds(length)
		for i := range options {
			d := &options[i]
			allAccepted := d.allAccepted * drafts[d.sequence][length-1].chance
			d.allAccepted, d.tokens, d.replay = allAccepted, d.tokens+allAccepted, d.replay+(d.allAccepted-allAccepted)*replay
		}
		if size := 1 + length; base == 1 && size > c.align && size%c.align != 0 {
			continue
		}
		slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(worth(b), worth(a)) })
		tokens, replays := float64(base), 0.0
		for i, d := range options[:min(len(options), (maxRows-base)/length)] {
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
			resizing := c.resizes.price(base+(i+1)*length, steadyRows)
			sure := length == 1 && i+1 == base && d.allAccepted >= nearlyCertain && resizing == 0
			if candidate := tokens / (seconds + resizing + spent); candidate > rate || sure {
				clear(counts)
				for _, chosen := range options[:i+1] {
					counts[chosen.sequence] = length
				}
				rate = candidate
			}
		}
	}
	return counts, rate
}
