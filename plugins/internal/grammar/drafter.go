package grammar

import (
	"github.com/tacho/tacho/plugins/internal/sample"
)

const (
	// Drafting has its own limits on fuel: to follow the reply, to look one token ahead, and to sample one token.
	maxFollowFuel, followFuelPerToken = maxFuel / 4, fuelPerToken / 8
	lookaheadFuel, samplingFuel       = fuelPerToken / 8, fuelPerToken
	maxDrafterBytes                   = maxCacheBytes / 4
)

// drafter follows a reply with a matcher of its own, so that drafting never uses up the reply's limits on work and
// memory.
type drafter struct {
	guide Guide
	// followed counts the reply's tokens that it has consumed, and reserve is the fuel left for more.
	followed, reserve int
	layout            layout
	// tokenized caches how texts were tokenized.
	tokenized map[string][]int32
}

// Lookahead is a position at the end of a reply, or after some draft tokens. It is valid until the reply gains a token.
type Lookahead struct {
	drafter *drafter
	at      cursor
	layout  layout
}

// Lookahead returns the position at the end of the reply. It reports false for a constraint that is too costly to draft
// for.
func (g *Guide) Lookahead() (Lookahead, bool) {
	if g.drafter == nil {
		m := g.matcher.fresh()
		if first := &g.style.opened[1]; !first.known && m.required {
			first.space = "\n  " // Models indent a whole reply, and write a call on one line.
		}
		g.drafter = &drafter{
			guide:   Guide{sampler: g.sampler, matcher: m, bans: g.bans, at: cursor{Position: Position{state: m.start()}}},
			reserve: maxFollowFuel, layout: layout{Style: g.style}, tokenized: map[string][]int32{},
		}
	}
	if !g.drafter.catchUp(g.generated) {
		return Lookahead{}, false
	}
	at := g.at
	at.state = g.drafter.guide.at.state
	return Lookahead{g.drafter, at, g.drafter.layout}, true
}

func (d *drafter) catchUp(generated []int32) bool {
	m, at := d.guide.matcher, &d.guide.at
	for ; d.followed < len(generated) && d.reserve >= 0; d.followed++ {
		id := generated[d.followed]
		m.fuel = min(d.reserve+followFuelPerToken, maxFollowFuel)
		d.layout.follow(m, at.state, m.vocab.tokens[id].Piece)
		at.state = m.after(at.state, id)
		if d.reserve = m.fuel; m.bytes > maxDrafterBytes {
			if m.sweep(at.state); m.bytes > maxDrafterBytes/2 {
				d.reserve = -1
			}
		}
	}
	return d.reserve >= 0
}

// After returns the position after a draft token, and whether the reply could continue with that token.
func (a Lookahead) After(id int32) (_ Lookahead, ok bool) {
	m, from := a.drafter.guide.matcher, a.at
	m.fuel = lookaheadFuel
	if a.at, ok = a.drafter.guide.step(from, id); ok {
		a.layout.follow(m, from.state, m.vocab.tokens[id].Piece)
	}
	return a, ok
}

// PickDraft samples the token that follows a draft. history must end with that draft.
func (g *Guide) PickDraft(row *sample.Row, history, draft []int32) (id int32, ok bool, err error) {
	a, ok := g.Lookahead()
	for i := 0; ok && i < len(draft); i++ {
		a, ok = a.After(draft[i])
	}
	if !ok {
		return 0, false, nil
	}
	a.drafter.guide.matcher.fuel = samplingFuel
	return a.drafter.guide.pick(&a.at, row, history)
}

// Style is how the reply has formatted its JSON, as far as drafting has followed it.
func (g *Guide) Style() Style {
	if g.drafter == nil {
		return g.style
	}
	return g.drafter.layout.Style
}

// ExpectStyle sets how the reply is likely to format its JSON. Call it before any drafting.
func (g *Guide) ExpectStyle(style Style) { g.style = style }
