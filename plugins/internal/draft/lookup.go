package draft

import (
	"math/bits"
	"slices"

	"github.com/tacho/tacho/sdk"
)

const (
	// longestMatch is where a match is as convincing as it gets.
	longestMatch = 32
	// After an edit, a copy goes on within resumeWithin tokens of where it broke off,
	// so a match there counts as resumeBonus tokens longer.
	resumeWithin = 16
	resumeBonus  = 4
	// copying is the length of match from which the reply is taken to be copying.
	copying = 4
)

// Lookup guesses that a reply goes on as its latest tokens did before: in the prompt, in the reply itself,
// or in a prediction.
type Lookup struct {
	history, prediction corpus
	// odds has one entry for each power of two in the length of a match.
	odds [6]odds
}

// corpus is a text to copy from.
type corpus struct {
	tokens []int32
	source sdk.DraftSource
	// cursor is just past the last token copied, or 0.
	cursor int
	// missed is where the last wrong guess was. The end of a repeating run would otherwise be guessed
	// again at every step.
	missed int
}

// place is a token in a corpus, and how many tokens before it match.
type place struct {
	in        *corpus
	at, match int
}

func (p place) observe(hit bool) {
	switch {
	case p.in == nil:
	case !hit:
		p.in.missed = p.at
	case p.match >= copying:
		p.in.cursor = p.at + 1
	}
}

// NewLookup returns the lookup for one request. The prediction may be empty.
func NewLookup(prompt, prediction []int32) *Lookup {
	l := &Lookup{history: corpus{source: sdk.DraftNGram}, prediction: corpus{source: sdk.DraftPrediction}}
	if len(prediction) > 0 {
		// With the prompt's end before it, the prediction matches from the reply's first token.
		l.prediction.tokens = slices.Concat(prompt[max(len(prompt)-longestMatch, 0):], prediction)
	}
	for i, prior := range [...]float64{0.15, 0.35, 0.65, 0.85, 0.93, 0.96} {
		l.odds[i] = newOdds(prior)
	}
	return l
}

// propose returns up to most guesses at what follows history.
func (l *Lookup) propose(history []int32, most int) (guesses []guess) {
	l.history.tokens = history
	p := l.prediction.search(history)
	if other := l.history.search(history); other.match > p.match {
		p = other
	}
	for ; p.match > 0 && len(guesses) < most; p.at, p.match = p.at+1, p.match+1 {
		band := &l.odds[bits.Len(uint(min(p.match, longestMatch)))-1]
		g := guess{source: p.in.source, chance: band.chance(), odds: band, from: p}
		switch beyond := p.at - len(p.in.tokens); {
		case beyond < 0:
			g.token = p.in.tokens[p.at]
		case p.in == &l.history:
			// A repeating pattern runs on into its own guesses.
			g.token = guesses[beyond].token
		default:
			return guesses
		}
		if g.token < 0 { // An image's cell.
			return guesses
		}
		guesses = append(guesses, g)
	}
	return guesses
}

// search finds the token whose predecessors best match the end of history. A scan costs microseconds,
// which is nothing beside a step, so there is no index.
func (c *corpus) search(history []int32) place {
	best := place{in: c}
	consider := func(at, bonus int) {
		n := 0
		for n < longestMatch && n < at && n < len(history) && c.tokens[at-1-n] == history[len(history)-1-n] {
			n++
		}
		if n > 0 && n+bonus > best.match && (at != c.missed || bonus > 0) {
			best.at, best.match = at, n+bonus
		}
	}
	for at := c.cursor; c.cursor > 0 && at < min(c.cursor+resumeWithin, len(c.tokens)); at++ {
		consider(at, resumeBonus)
	}
	last := history[len(history)-1]
	for at := len(c.tokens) - 1; at > 0 && best.match < longestMatch; at-- {
		if c.tokens[at-1] == last {
			consider(at, 0)
		}
	}
	return best
}
