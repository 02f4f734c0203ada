package grammar

import (
	"github.com/tacho/tacho/plugins/internal/sample"
)

const (
	// Guessing has rations of its own, in the matcher's units: to keep up with the reply, to look one token
	// ahead, and to sample one.
	followingTank, followingPerToken = fullTank / 4, fuelPerToken / 8
	aheadFuel, samplingFuel          = fuelPerToken / 8, fuelPerToken
	maxGuesserBytes                  = maxCacheBytes / 4
)

// guesser follows a reply with a matcher of its own, so that guessing takes nothing from the reply's limits.
type guesser struct {
	guide Guide
	// followed counts the tokens that it has taken from the reply, and reserve is the work left for more.
	followed, reserve int
	layout            layout
	// spelled remembers how texts were tokenized.
	spelled map[string][]int32
}

// Ahead is a place at the end of a reply, or after some guesses. It is good until the reply moves.
type Ahead struct {
	guesser *guesser
	at      cursor
	layout  layout
}

// Ahead returns the end of the reply. It fails for a constraint that is too much work to guess at.
func (g *Guide) Ahead() (Ahead, bool) {
	if g.guesser == nil {
		m := g.matcher.twin()
		if first := &g.style.opened[1]; !first.known && m.required {
			first.space = "\n  " // Models indent a whole reply, and write a call on one line.
		}
		g.guesser = &guesser{
			guide:   Guide{sampler: g.sampler, matcher: m, bans: g.bans, at: cursor{Position: Position{state: m.start()}}},
			reserve: followingTank, layout: layout{Style: g.style}, spelled: map[string][]int32{},
		}
	}
	if !g.guesser.keepUp(g.said) {
		return Ahead{}, false
	}
	at := g.at
	at.state = g.guesser.guide.at.state
	return Ahead{g.guesser, at, g.guesser.layout}, true
}

func (gs *guesser) keepUp(said []int32) bool {
	m, at := gs.guide.matcher, &gs.guide.at
	for ; gs.followed < len(said) && gs.reserve >= 0; gs.followed++ {
		id := said[gs.followed]
		m.fuel = min(gs.reserve+followingPerToken, followingTank)
		gs.layout.follow(m, at.state, m.vocab.tokens[id].Spelling)
		at.state = m.after(at.state, id)
		if gs.reserve = m.fuel; m.bytes > maxGuesserBytes {
			if m.sweep(at.state); m.bytes > maxGuesserBytes/2 {
				gs.reserve = -1
			}
		}
	}
	return gs.reserve >= 0
}

// After returns the place after a guess, if the reply could go on with it.
func (a Ahead) After(id int32) (_ Ahead, ok bool) {
	m, from := a.guesser.guide.matcher, a.at
	m.fuel = aheadFuel
	if a.at, ok = a.guesser.guide.step(from, id); ok {
		a.layout.follow(m, from.state, m.vocab.tokens[id].Spelling)
	}
	return a, ok
}

// Guess samples the token after a draft, with which the history ends.
func (g *Guide) Guess(row *sample.Row, history, draft []int32) (id int32, ok bool, err error) {
	a, ok := g.Ahead()
	for i := 0; ok && i < len(draft); i++ {
		a, ok = a.After(draft[i])
	}
	if !ok {
		return 0, false, nil
	}
	a.guesser.guide.matcher.fuel = samplingFuel
	return a.guesser.guide.pick(&a.at, row, history)
}

// Style is how the reply has laid out its values, as far as guessing has followed it.
func (g *Guide) Style() Style {
	if g.guesser == nil {
		return g.style
	}
	return g.guesser.layout.Style
}

// ExpectStyle says, before any guess, how the reply is likely to lay out its values.
func (g *Guide) ExpectStyle(style Style) { g.style = style }
