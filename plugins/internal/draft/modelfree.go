package draft

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/sdk"
)

// A draft ends where its chance of acceptance falls below minChance times the number of requests in the step, or below
// maxMinChance if that is lower. The more tokens a step yields anyway, the more an extra row must gain, and the planner
// would waste steps to learn that.
const minChance, maxMinChance = 0.05, 0.4

// ModelFree returns the drafter that needs no forward pass. It takes each draft token from n-gram lookup or from the
// request's grammar, whichever is likelier. It keeps the earlier replies of each cache scope, and shares nothing
// between scopes.
func ModelFree() Drafter { return &modelFree{} }

type modelFree struct{ scopes scopes[scope] }

// Sources says what [ModelFree] may use for a request.
type Sources struct {
	// Prediction may be empty. It is the only source unless NGram is set.
	Prediction []int32
	NGram      bool
	// Reuse allows drafts from the earlier replies of the cache scope. The request's own reply is stored either way.
	Reuse bool
	// Ends are the tokens that end a reply.
	Ends []int32
}

// modelFreeState is what [ModelFree] keeps of a request.
type modelFreeState struct {
	// lookup is nil if the request takes no model-free drafts.
	lookup     *lookup
	acceptance modelFreeAcceptance
	// begun says that the request has loaded its scope's acceptance rates. kept counts the tokens, the prompt included,
	// that need not be added to the scope's history again.
	begun bool
	kept  int
	// candidates holds both sources' tokens for each position of this step's draft.
	candidates []candidates
	// inValue counts the tokens since the grammar last predicted one correctly.
	inValue int
}

// candidates are the two sources' draft tokens for one position. A token with a nil acceptance is absent.
type candidates struct{ fromLookup, fromGrammar draftToken }

// How lookup's token relates to the grammar's.
const (
	unopposed = iota
	agreed
	weaklyOpposed
	stronglyOpposed
	relations
)

// modelFreeAcceptance holds a request's acceptance rates. They start from its scope's, and are saved to it at the end.
type modelFreeAcceptance struct {
	lookup lookupAcceptance
	// grammar is indexed by the token's uncertainty and by its relation to lookup's. For [grammar.Closing], the number
	// of tokens in the value so far is added to the first index.
	grammar [int(grammar.Closing) + valueLengths][relations]acceptance
}

const valueLengths = 6

func newModelFreeAcceptance() (o modelFreeAcceptance) {
	o.lookup = newLookupAcceptance()
	for kind, priors := range [len(o.grammar)][relations]float64{
		grammar.Forced:  {0.97, 0.99, 0.9, 0.5},
		grammar.Usual:   {0.95, 0.99, 0.93, 0.7},
		grammar.Branch:  {0.55, 0.9, 0.4, 0.15},
		grammar.Closing: {0.02, 0.1, 0.02, 0.02},
		{0.25, 0.7, 0.15, 0.08}, {0.35, 0.75, 0.3, 0.15}, {0.4, 0.75, 0.25, 0.2}, {0.35, 0.7, 0.15, 0.2}, {0.12, 0.7, 0.08, 0.12},
	} {
		copy(o.grammar[kind][:], acceptancesOf(priors[:]...))
	}
	return o
}

// discount lowers the weight of the inherited rates, so that a request unlike the earlier ones soon has its own.
func (o *modelFreeAcceptance) discount() {
	for kind := range o.lookup.found {
		for support := range o.lookup.found[kind] {
			discount(o.lookup.found[kind][support][:])
		}
		discount(o.lookup.resumed[kind][:])
	}
	for kind := range o.grammar {
		discount(o.grammar[kind][:])
	}
}

// prepare indexes the prompt, which for a long one is too much work for the scheduler's loop.
func (f *modelFreeState) prepare(reply Reply) {
	prompt, sources := reply.Target.Tokens, reply.Sources
	if reply.MaxDraft == 0 || !sources.NGram && len(sources.Prediction) == 0 {
		return
	}
	f.acceptance, f.kept = newModelFreeAcceptance(), len(prompt)
	f.lookup = newLookup(prompt, sources, &f.acceptance.lookup)
}

func (d *modelFree) Draft(round *Round) {
	for i, r := range round.requests {
		if r.candidates = r.candidates[:0]; r.lookup != nil && r.draftLimit() > 0 {
			d.loadScope(r)
			round.drafts[i] = r.draftModelFree(min(minChance*float64(len(round.requests)), maxMinChance))
		}
	}
}

// loadScope gives a request its scope's history and, the first time, its acceptance rates and JSON style.
func (d *modelFree) loadScope(r *Request) {
	var s *scope
	if sources := r.reply.Sources; sources.NGram && sources.Reuse {
		s = d.scopes.find(r.scope)
	}
	if r.lookup.history = nil; s != nil {
		r.lookup.history = s.history
	}
	if s != nil && !r.begun {
		r.acceptance = s.acceptance
		if r.acceptance.discount(); r.reply.Guide != nil {
			r.reply.Guide.ExpectStyle(s.style)
		}
	}
	r.begun = true
}

func (r *Request) draftModelFree(least float64) (draft []draftToken) {
	var ahead grammar.Lookahead
	guided := r.reply.Guide != nil
	if guided {
		var ok bool
		if ahead, ok = r.reply.Guide.Lookahead(); !ok {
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
	for chance, inValue, most := 1.0, r.inValue, r.draftLimit(); len(draft) < most; {
		both := candidates{fromLookup: r.lookup.next(allowed)}
		if len(likely) == 0 && guided && r.reply.Sources.NGram {
			likely = ahead.Likely()
		}
		if len(likely) > 0 && allowed(likely[0].Token) {
			both.fromGrammar = r.grammarToken(likely[0], both.fromLookup, inValue)
		}
		g := both.better()
		// The row before an end token yields that token anyway, so drafting it would only add a row.
		if r.candidates = append(r.candidates, both); chance*g.chance < least || slices.Contains(r.reply.Sources.Ends, g.token) {
			break
		}
		draft, chance, inValue = append(draft, g), chance*g.chance, both.inValueAfter(g.token, inValue)
		if r.lookup.advance(g.token); guided {
			ahead, _ = ahead.After(g.token)
		}
		if len(likely) > 0 && likely[0].Token == g.token {
			likely = likely[1:]
		} else {
			likely = nil
		}
	}
	return draft
}

func (r *Request) grammarToken(likely grammar.Likely, fromLookup draftToken, inValue int) draftToken {
	kind, relation := int(likely.Uncertainty), weaklyOpposed
	if likely.Uncertainty == grammar.Closing {
		kind += min(inValue, valueLengths-1)
	}
	switch {
	case fromLookup.acceptance == nil:
		relation = unopposed
	case fromLookup.token == likely.Token:
		relation = agreed
	case fromLookup.chance >= 0.5:
		relation = stronglyOpposed
	}
	o := &r.acceptance.grammar[kind][relation]
	return draftToken{token: likely.Token, source: sdk.DraftGrammar, chance: o.chance(), acceptance: o}
}

func (b candidates) better() draftToken {
	fromLookup := b.fromLookup
	if fromLookup.token != b.fromGrammar.token {
		// Only the grammar's acceptance rates take the disagreement into account.
		fromLookup.chance = min(fromLookup.chance, 1-b.fromGrammar.chance)
	}
	if b.fromGrammar.chance >= fromLookup.chance {
		return b.fromGrammar
	}
	return fromLookup
}

// observe updates both sources' rates, since the one that was not chosen could otherwise never catch up. Lookup gets no
// credit for a token that the grammar was confident of, or it would become as sure of JSON values as of keys.
func (b candidates) observe(token int32) {
	if b.fromGrammar.acceptance != nil {
		b.fromGrammar.acceptance.observe(b.fromGrammar.token == token)
	}
	if b.fromLookup.acceptance != nil && (b.fromLookup.token != b.fromGrammar.token || b.fromGrammar.chance < 0.5) {
		b.fromLookup.acceptance.observe(b.fromLookup.token == token)
	}
}

func (b candidates) inValueAfter(token int32, before int) int {
	if b.fromGrammar.acceptance != nil && b.fromGrammar.token == token {
		return 0
	}
	return before + 1
}

func (*modelFree) Learn(r *Request, sampled []int32) {
	tokens := r.reply.Target.Tokens
	for i, token := range sampled {
		var both candidates
		if i < len(r.candidates) {
			if both = r.candidates[i]; both.better().token != token {
				r.candidates = r.candidates[:0]
			}
		}
		both.observe(token)
		if g := both.fromLookup; g.from.in != nil && g.token == token {
			r.lookup.copied(g.from, tokens[:len(tokens)-len(sampled)+i+1])
		}
		r.inValue = both.inValueAfter(token, r.inValue)
	}
	r.candidates = r.candidates[:0]
}

// Release adds to the scope's history the tokens that the reply has gained since its last release.
func (d *modelFree) Release(r *Request) {
	tokens := r.reply.Target.Tokens
	if r.candidates = r.candidates[:0]; r.lookup == nil || !r.reply.Sources.NGram || len(tokens) <= r.kept {
		return
	}
	s := d.scopes.open(r.scope, newScope)
	s.add(tokens, r.kept)
	if r.kept = len(tokens); r.begun && r.reply.Sources.Reuse {
		if s.acceptance = r.acceptance; r.reply.Guide != nil {
			s.style = r.reply.Guide.Style()
		}
	}
}
