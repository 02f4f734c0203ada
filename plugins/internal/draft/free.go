package draft

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/sdk"
)

// A draft ends where its chance falls below leastChance for each of the step's requests, up to maxLeastChance.
// The more a step gives anyway, the more a row must gain, and the planner would pay to find that out.
const leastChance, maxLeastChance = 0.05, 0.4

// Free returns the drafter whose guesses cost nothing to make: those of lookup and of a grammar, which take turns within a draft.
// It remembers the replies of each cache scope, and nothing outside one.
func Free() Drafter { return &free{} }

type free struct{ scopes scopes[scope] }

// Sources says what [Free] may use for a request.
type Sources struct {
	// Prediction may be empty. It is the only source unless NGram is set.
	Prediction []int32
	NGram      bool
	// Reuse lets it draw on the earlier replies of its cache scope. Its own is kept either way.
	Reuse bool
	// Ends are the tokens that end a reply.
	Ends []int32
}

// freeState is what [Free] keeps of a request.
type freeState struct {
	// lookup is nil if the request takes no free guesses.
	lookup *lookup
	odds   freeOdds
	// begun says that the request has taken its scope's odds, and kept counts the tokens that the scope has, with the prompt.
	begun bool
	kept  int
	// rivals has the two sources' guesses at each place of this step's draft.
	rivals []rivals
	// inValue counts the tokens since the grammar last foresaw one.
	inValue int
}

// rivals are two guesses at one token. One with no odds is none.
type rivals struct{ looked, ruled guess }

// What lookup makes of a grammar's guess.
const (
	unopposed = iota
	seconded
	weaklyOpposed
	stronglyOpposed
	relations
)

// freeOdds are learnt by a request, which starts from its scope's and leaves them to it.
type freeOdds struct {
	lookup lookupOdds
	// grammar goes by the doubt and the relation. A value's closing also goes by the tokens that it has had, from 0.
	grammar [int(grammar.Closing) + valueLengths][relations]odds
}

const valueLengths = 6

func newFreeOdds() (o freeOdds) {
	o.lookup = newLookupOdds()
	for kind, priors := range [len(o.grammar)][relations]float64{
		grammar.Forced:  {0.97, 0.99, 0.9, 0.5},
		grammar.Usual:   {0.95, 0.99, 0.93, 0.7},
		grammar.Branch:  {0.55, 0.9, 0.4, 0.15},
		grammar.Closing: {0.02, 0.1, 0.02, 0.02},
		{0.25, 0.7, 0.15, 0.08}, {0.35, 0.75, 0.3, 0.15}, {0.4, 0.75, 0.25, 0.2}, {0.35, 0.7, 0.15, 0.2}, {0.12, 0.7, 0.08, 0.12},
	} {
		copy(o.grammar[kind][:], oddsOf(priors[:]...))
	}
	return o
}

// loosen lets a request that is unlike those before it soon have odds of its own.
func (o *freeOdds) loosen() {
	for kind := range o.lookup.found {
		for support := range o.lookup.found[kind] {
			loosen(o.lookup.found[kind][support][:])
		}
		loosen(o.lookup.resumed[kind][:])
	}
	for kind := range o.grammar {
		loosen(o.grammar[kind][:])
	}
}

// prepare indexes the prompt, which for a long one is too much work for the scheduler's loop.
func (f *freeState) prepare(reply Reply) {
	prompt, sources := reply.Target.Tokens, reply.Sources
	if reply.MaxGuesses == 0 || !sources.NGram && len(sources.Prediction) == 0 {
		return
	}
	f.odds, f.kept = newFreeOdds(), len(prompt)
	f.lookup = newLookup(prompt, sources, &f.odds.lookup)
}

func (d *free) Draft(round *Round) {
	for i, r := range round.requests {
		if r.rivals = r.rivals[:0]; r.lookup != nil && r.guessLimit() > 0 {
			d.recall(r)
			round.guesses[i] = r.guessFreely(min(leastChance*float64(len(round.requests)), maxLeastChance))
		}
	}
}

// recall gives a request what its scope knows.
func (d *free) recall(r *Request) {
	var s *scope
	if sources := r.reply.Sources; sources.NGram && sources.Reuse {
		s = d.scopes.find(r.scope)
	}
	if r.lookup.history = nil; s != nil {
		r.lookup.history = s.history
	}
	if s != nil && !r.begun {
		r.odds = s.odds
		if r.odds.loosen(); r.reply.Guide != nil {
			r.reply.Guide.ExpectStyle(s.style)
		}
	}
	r.begun = true
}

func (r *Request) guessFreely(least float64) (guesses []guess) {
	var ahead grammar.Ahead
	guided := r.reply.Guide != nil
	if guided {
		var ok bool
		if ahead, ok = r.reply.Guide.Ahead(); !ok {
			return nil
		}
	}
	allowed := func(token int32) (ok bool) {
		if ok = true; guided {
			_, ok = ahead.After(token)
		}
		return ok
	}
	r.lookup.begin(r.reply.Target.Tokens)
	var likely []grammar.Likely
	for chance, inValue, most := 1.0, r.inValue, r.guessLimit(); len(guesses) < most; {
		both := rivals{looked: r.lookup.next(allowed)}
		if len(likely) == 0 && guided && r.reply.Sources.NGram {
			likely = ahead.Likely()
		}
		if len(likely) > 0 && allowed(likely[0].Token) {
			both.ruled = r.ruledGuess(likely[0], both.looked, inValue)
		}
		g := both.better()
		// The row before an end token gives it, so guessing it would only add a row.
		if r.rivals = append(r.rivals, both); chance*g.chance < least || slices.Contains(r.reply.Sources.Ends, g.token) {
			break
		}
		guesses, chance, inValue = append(guesses, g), chance*g.chance, both.inValueAfter(g.token, inValue)
		if r.lookup.advance(g.token); guided {
			ahead, _ = ahead.After(g.token)
		}
		if len(likely) > 0 && likely[0].Token == g.token {
			likely = likely[1:]
		} else {
			likely = nil
		}
	}
	return guesses
}

func (r *Request) ruledGuess(likely grammar.Likely, looked guess, inValue int) guess {
	kind, relation := int(likely.Doubt), weaklyOpposed
	if likely.Doubt == grammar.Closing {
		kind += min(inValue, valueLengths-1)
	}
	switch {
	case looked.odds == nil:
		relation = unopposed
	case looked.token == likely.Token:
		relation = seconded
	case looked.chance >= 0.5:
		relation = stronglyOpposed
	}
	o := &r.odds.grammar[kind][relation]
	return guess{token: likely.Token, source: sdk.DraftGrammar, chance: o.chance(), odds: o}
}

func (b rivals) better() guess {
	looked := b.looked
	if looked.token != b.ruled.token {
		// Only the grammar's odds know of the dispute.
		looked.chance = min(looked.chance, 1-b.ruled.chance)
	}
	if b.ruled.chance >= looked.chance {
		return b.ruled
	}
	return looked
}

// observe teaches the source that was passed over too, or it could never catch up. Lookup gets no credit for what
// the grammar knew better, which would make it as sure of values as of keys.
func (b rivals) observe(token int32) {
	if b.ruled.odds != nil {
		b.ruled.odds.observe(b.ruled.token == token)
	}
	if b.looked.odds != nil && (b.looked.token != b.ruled.token || b.ruled.chance < 0.5) {
		b.looked.odds.observe(b.looked.token == token)
	}
}

func (b rivals) inValueAfter(token int32, before int) int {
	if b.ruled.odds != nil && b.ruled.token == token {
		return 0
	}
	return before + 1
}

func (*free) Learn(r *Request, sampled []int32) {
	tokens := r.reply.Target.Tokens
	for i, token := range sampled {
		var both rivals
		if i < len(r.rivals) {
			if both = r.rivals[i]; both.better().token != token {
				r.rivals = r.rivals[:0]
			}
		}
		both.observe(token)
		if g := both.looked; g.from.in != nil && g.token == token {
			r.lookup.copied(g.from, tokens[:len(tokens)-len(sampled)+i+1])
		}
		r.inValue = both.inValueAfter(token, r.inValue)
	}
	r.rivals = r.rivals[:0]
}

// Release leaves to the scope what the reply has gained since it was last released.
func (d *free) Release(r *Request) {
	tokens := r.reply.Target.Tokens
	if r.rivals = r.rivals[:0]; r.lookup == nil || !r.reply.Sources.NGram || len(tokens) <= r.kept {
		return
	}
	s := d.scopes.open(r.scope, newScope)
	s.add(tokens, r.kept)
	if r.kept = len(tokens); r.begun && r.reply.Sources.Reuse {
		if s.odds = r.odds; r.reply.Guide != nil {
			s.style = r.reply.Guide.Style()
		}
	}
}
