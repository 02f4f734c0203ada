package draft

import (
	"math/bits"
	"slices"

	"github.com/tacho/tacho/sdk"
)

const (
	// copying is the length of match from which the reply is taken to be copying.
	copying = 4
	// After a change, a copy goes on within resumeWithin tokens of where it broke off,
	// so a match there counts as resumeBonus tokens longer.
	resumeWithin = 16
	resumeBonus  = 4
	// The latest mostEdits changes, of up to longestEdit tokens, are expected again.
	mostEdits, longestEdit = 4, 4
	// Each further place of a corpus has fading times the vote of the one before.
	fading = 0.95
)

// blindStrength is that of the place after a token that was replaced, where nothing matches yet. A copy mostly goes on
// there, but an earlier reply has other values than this one.
var blindStrength = [2]float64{3, 0.5}

// lookup guesses that a reply goes on as its latest tokens did before: in the prompt, in the reply itself,
// in a prediction, or in an earlier reply.
type lookup struct {
	// Each of these may be nil.
	prediction, own, history *corpus
	odds                     *lookupOdds
	// cursors has the latest copy from the request itself, and that from an earlier reply.
	cursors [2]cursor
	edits   []*edit

	// The rest follows one draft. text is the end of the reply, and then the guesses, of which there are that many.
	text    []int32
	guessed int
	places  []place
	// editing is the edit under way, of which that many tokens are guessed.
	editing *edit
	edited  int
	votes   []vote
}

// cursor is the place after the last token copied, and the length of the text that ended with that token.
type cursor struct {
	in         *corpus
	at, length int
}

// edit is a change that the reply has made to what it copies, such as a new name.
type edit struct {
	from, to []int32
	odds     odds
}

// vote counts the places that agree on a token.
type vote struct {
	token  int32
	weight float64
	count  int
	best   place
}

// lookupOdds go by whether a place is in an earlier reply, and by the power of two in the length of its match.
type lookupOdds struct {
	// found also goes by support: disputed, a single place, or several that agree.
	found [2][3][6]odds
	// resumed begins with a match of none.
	resumed [2][4]odds
}

func newLookupOdds() (o lookupOdds) {
	for kind, bySupport := range [2][3][6]float64{
		{{0.12, 0.15, 0.3, 0.45, 0.45, 0.45}, {0.3, 0.45, 0.6, 0.85, 0.92, 0.98}, {0.45, 0.7, 0.8, 0.92, 0.96, 0.98}},
		{{0.08, 0.15, 0.25, 0.25, 0.25, 0.3}, {0.12, 0.4, 0.7, 0.8, 0.85, 0.96}, {0.3, 0.65, 0.85, 0.95, 0.96, 0.98}},
	} {
		for support, priors := range bySupport {
			copy(o.found[kind][support][:], oddsOf(priors[:]...))
		}
		copy(o.resumed[kind][:], oddsOf(0.25, 0.45, 0.75, 0.85))
	}
	return o
}

func newLookup(prompt []int32, sources Sources, odds *lookupOdds) *lookup {
	l := &lookup{odds: odds}
	if sources.NGram {
		// The index has room for a reply too. A longer one only makes its searches less thorough.
		l.own = newCorpus(sdk.DraftNGram, len(prompt)+4096)
		l.own.grow(prompt, 0)
	}
	if len(sources.Prediction) > 0 {
		// With the prompt's end before it, the prediction matches from the reply's first token.
		tokens := slices.Concat(prompt[max(len(prompt)-longestMatch, 0):], sources.Prediction)
		l.prediction = newCorpus(sdk.DraftPrediction, len(tokens))
		l.prediction.grow(tokens, len(tokens)-len(sources.Prediction))
	}
	return l
}

// kind indexes cursors and odds.
func (c *corpus) kind() int {
	if c.source == sdk.DraftHistory {
		return 1
	}
	return 0
}

func (p place) strength() int {
	if p.resumed && p.match > 0 {
		return p.match + resumeBonus
	}
	return p.match
}

// begin starts a draft after the prompt and the reply so far.
func (l *lookup) begin(tokens []int32) {
	if l.own != nil {
		l.own.grow(tokens, 0)
	}
	l.text = append(l.text[:0], tokens[max(len(tokens)-longestMatch, 0):]...)
	l.guessed, l.places, l.editing = 0, l.places[:0], nil
	if c := l.cursors[0]; c.in != nil {
		// The last step may have ended inside an edit.
		since := tokens[c.length:]
		if e := l.editAt(c.in, c.at); e != nil && len(since) > 0 && len(since) < len(e.to) && slices.Equal(since, e.to[:len(since)]) {
			l.startEdit(e, place{in: c.in, at: c.at, match: copying, resumed: true}, len(since))
			return
		}
	}
	for _, c := range l.cursors {
		if c.in != nil {
			l.resume(c, len(tokens)-c.length)
		}
	}
	l.search()
}

// resume finds the places where a copy may go on, that many tokens after it broke off.
func (l *lookup) resume(c cursor, since int) {
	for at := c.at; at < min(c.at+resumeWithin, len(c.in.tokens)) && c.in.tokens[at] >= 0; at++ {
		// With nothing to go by, one token has been replaced.
		if p := c.in.place(at, l.text); p.match > 0 || at == c.at+1 && since > 0 && since <= 2 {
			p.resumed = p.match < longestMatch/2
			l.places = append(l.places, p)
			if since == 0 || p.match > 0 {
				return
			}
		}
	}
}

func (l *lookup) search() {
	known := len(l.places)
	for _, c := range []*corpus{l.prediction, l.own, l.history} {
		if c != nil {
			l.places = c.search(l.places, l.text)
		}
	}
	found := slices.DeleteFunc(l.places[known:], func(p place) bool {
		return slices.ContainsFunc(l.places[:known], func(q place) bool { return p.in == q.in && p.at == q.at })
	})
	l.places = l.places[:known+len(found)]
}

// tokenAt is negative where there is none.
func (l *lookup) tokenAt(p place) int32 {
	switch beyond := p.at - len(p.in.tokens); {
	case beyond < 0:
		return p.in.tokens[p.at]
	case p.in == l.own && beyond < l.guessed:
		// A repeating pattern runs on into its own guesses.
		return l.text[len(l.text)-l.guessed+beyond]
	}
	return -1
}

// next returns the draft's next guess among the allowed tokens, or one with no odds.
func (l *lookup) next(allowed func(int32) bool) guess {
	if e := l.editing; e != nil {
		return l.editGuess(e, allowed)
	}
	v, share := l.poll(allowed)
	if v.count == 0 {
		return guess{}
	}
	p := v.best
	if e := l.editAt(p.in, p.at); e != nil && p.strength() >= copying {
		l.startEdit(e, p, 0)
		return l.editGuess(e, allowed)
	}
	g := guess{token: v.token, source: p.in.source, from: p}
	switch band := bits.Len(uint(min(p.match, longestMatch))); {
	case p.resumed && band < len(l.odds.resumed[0]):
		g.odds = &l.odds.resumed[p.in.kind()][band]
	case share < 0.75:
		g.odds = &l.odds.found[p.in.kind()][0][band-1]
	default:
		g.odds = &l.odds.found[p.in.kind()][min(v.count, 2)][band-1]
	}
	g.chance = g.odds.chance()
	return g
}

// editAt returns the edit that is expected of the tokens there, if any.
func (l *lookup) editAt(in *corpus, at int) *edit {
	for _, e := range l.edits {
		if end := at + len(e.from); in.kind() == 0 && e.odds.chance() > 0.5 && end <= len(in.tokens) && slices.Equal(in.tokens[at:end], e.from) {
			return e
		}
	}
	return nil
}

// startEdit sets the copy to go on after the edit, of which that many tokens are written.
func (l *lookup) startEdit(e *edit, p place, written int) {
	p.at += len(e.from)
	l.editing, l.edited, l.places = e, written, append(l.places[:0], p)
}

func (l *lookup) editGuess(e *edit, allowed func(int32) bool) guess {
	if !allowed(e.to[l.edited]) {
		return guess{}
	}
	return guess{token: e.to[l.edited], source: l.places[0].in.source, chance: e.odds.chance(), odds: &e.odds}
}

// poll returns the allowed token with the most weight, and its share. Longer and later matches weigh more.
func (l *lookup) poll(allowed func(int32) bool) (best vote, share float64) {
	l.votes = l.votes[:0]
	var in *corpus
	var recency, total float64
	for _, p := range l.places {
		if recency *= fading; p.in != in {
			in, recency = p.in, 1
		}
		token := l.tokenAt(p)
		i := slices.IndexFunc(l.votes, func(v vote) bool { return v.token == token })
		if i < 0 {
			i, l.votes = len(l.votes), append(l.votes, vote{token: token, best: p})
		}
		v, strength := &l.votes[i], float64(min(p.strength(), longestMatch))
		if p.match == 0 {
			strength = blindStrength[p.in.kind()]
		}
		v.weight, v.count = v.weight+recency*strength*strength*strength, v.count+1
		if min(p.strength(), longestMatch) > v.best.strength() {
			v.best = p
		}
	}
	for _, v := range l.votes {
		if v.token >= 0 && allowed(v.token) {
			if total += v.weight; v.weight > best.weight {
				best = v
			}
		}
	}
	return best, best.weight / total
}

// advance adds a token to the draft, whoever guessed it.
func (l *lookup) advance(token int32) {
	l.text, l.guessed = append(l.text, token), l.guessed+1
	if e := l.editing; e != nil && e.to[l.edited] == token {
		if l.edited++; l.edited == len(e.to) {
			l.editing = nil
		}
		return
	}
	l.editing, l.places = nil, slices.DeleteFunc(l.places, func(p place) bool { return l.tokenAt(p) != token })
	for i := range l.places {
		l.places[i].at++
		l.places[i].match++
	}
	if len(l.places) == 0 {
		l.search()
	}
}

// copied says that a place foresaw the last of the tokens.
func (l *lookup) copied(p place, tokens []int32) {
	c, least := &l.cursors[p.in.kind()], copying
	if !p.resumed && c.in != nil && len(tokens)-c.length <= resumeWithin {
		// A short copy from elsewhere, such as a new name, may be only a change in this one.
		least = 2 * copying
	}
	if p.strength() < least {
		return
	}
	if end, length := p.at-p.match, len(tokens)-1-p.match; c.in == p.in && p.in.kind() == 0 && end <= len(p.in.tokens) &&
		end > c.at && end <= c.at+longestEdit && length > c.length && length <= c.length+longestEdit {
		e := &edit{slices.Clone(p.in.tokens[c.at:end]), slices.Clone(tokens[c.length:length]), newOdds(0.6)}
		l.edits = slices.DeleteFunc(l.edits, func(old *edit) bool { return slices.Equal(old.from, e.from) })
		l.edits = slices.Insert(l.edits[:min(len(l.edits), mostEdits-1)], 0, e)
	}
	*c = cursor{p.in, p.at + 1, len(tokens)}
}
