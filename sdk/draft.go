package sdk

import (
	"fmt"
	"time"
)

// DraftSource is where a draft token came from.
type DraftSource int

// The sources of drafts.
const (
	// DraftNGram is the prompt or the reply itself.
	DraftNGram DraftSource = iota + 1
	// DraftHistory is an earlier reply in the same [Request.CacheScope].
	DraftHistory
	// DraftPrediction is [Request.Prediction].
	DraftPrediction
	// DraftGrammar is what the [Constraint] forces.
	DraftGrammar
	// DraftModel is [Draft.Source], unless that is an MTP head.
	DraftModel
	// DraftMTP is a multi-token prediction head.
	DraftMTP
)

// DraftCounts has a count of tokens for each [DraftSource].
type DraftCounts struct{ NGram, History, Prediction, Grammar, Model, MTP int }

func (c *DraftCounts) add(source DraftSource) {
	switch source {
	case DraftNGram:
		c.NGram++
	case DraftHistory:
		c.History++
	case DraftPrediction:
		c.Prediction++
	case DraftGrammar:
		c.Grammar++
	case DraftModel:
		c.Model++
	case DraftMTP:
		c.MTP++
	}
}

func (c DraftCounts) check(accepted int) error {
	left := accepted
	for _, n := range [...]int{c.NGram, c.History, c.Prediction, c.Grammar, c.Model, c.MTP} {
		if n < 0 || n > left {
			return fmt.Errorf("the counts by source, %+v, are not parts of the %d accepted tokens", c, accepted)
		}
		left -= n
	}
	return nil
}

// maxSpeedup is more than speculative decoding can give.
const maxSpeedup = 1 << 10

// possibleSaving clamps an estimate of the time that drafts saved. They cannot have cost more than the whole decode
// time.
func possibleSaving(saved, decode time.Duration) time.Duration {
	return max(-decode, min(saved, maxSpeedup*decode, maxDuration))
}

// DraftedFrom is [Generation.Drafted] for an engine that knows the token's source.
func (g *Generation) DraftedFrom(source DraftSource, accepted bool) {
	if g.Drafted(accepted); accepted {
		g.usage.AcceptedFrom.add(source)
	}
}

// DraftSaved adds to [Timings.DraftSaved], which is kept within what is possible.
func (g *Generation) DraftSaved(d time.Duration) { g.draftSaved = Some(g.draftSaved.value + d) }
