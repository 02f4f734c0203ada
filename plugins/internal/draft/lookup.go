package draft

import (
	"math/bits"
	"slices"

	"github.com/tacho/tacho/sdk"
)

const (
	// minCopyMatch is the match length from which the reply is taken to be copying its source.
	minCopyMatch = 4
	// After a change, a copy usually resumes within resumeWithin tokens of where it broke off, so a match there counts
	// as resumeBonus tokens longer.
	resumeWithin = 16
	resumeBonus  = 4
	// The last maxEdits edits, of up to maxEditTokens tokens each, are expected to be made again.
	maxEdits, maxEditTokens = 4, 4
	// Each further occurrence in a corpus has voteDecay times the vote of the one before.
	voteDecay = 0.95
)

// unmatchedStrength is the strength of the position after a replaced token, where nothing matches yet, by corpus kind.
// A copy from the request usually resumes there, while an earlier reply has other values than this one.
var unmatchedStrength = [2]float64{3, 0.5}

// lookup is n-gram drafting (prompt lookup). It finds the reply's latest tokens in the prompt, the reply itself, a
// prediction or an earlier reply, and proposes what followed them.
type lookup struct {
	// Each of these may be nil.
	prediction, own, history *corpus
	acceptance               *lookupAcceptance
	// cursors tracks the latest copy from the request's own text, and the latest from an earlier reply.
	cursors [2]cursor
	edits   []*edit

	// The rest is the state of the current draft. text is the end of the reply, followed by the drafted tokens.
	text        []int32
	drafted     int
	occurrences []occurrence
	// editing is the edit that is being drafted, and edited counts its tokens so far.
	editing *edit
	edited  int
	votes   []vote
}

// cursor is the position after the last token copied, and the length of the text that ended with that token.
type cursor struct {
	in         *corpus
	at, length int
}

// edit is a change that the reply has made to what it copies, such as a new name.
type edit struct {
	from, to   []int32
	acceptance acceptance
}

// vote counts the occurrences that agree on a token.
type vote struct {
	token  int32
	weight float64
	count  int
	best   occurrence
}

// lookupAcceptance holds acceptance rates, indexed by the corpus kind and by the bit length of the match's length.
type lookupAcceptance struct {
	// found has a middle index for the vote: disputed, a single occurrence, or several that agree.
	found [2][3][6]acceptance
	// resumed is for resumed copies. Its last index starts at a match of length 0.
	resumed [2][4]acceptance
}

func newLookupAcceptance() (o lookupAcceptance) {
	for kind, bySupport := range [2][3][6]float64{
		{{0.12, 0.15, 0.3, 0.45, 0.45, 0.45}, {0.3, 0.45, 0.6, 0.85, 0.92, 0.98}, {0.45, 0.7, 0.8, 0.92, 0.96, 0.98}},
		{{0.08, 0.15, 0.25, 0.25, 0.25, 0.3}, {0.12, 0.4, 0.7, 0.8, 0.85, 0.96}, {0.3, 0.65, 0.85, 0.95, 0.96, 0.98}},
	} {
		for support, priors := range bySupport {
			copy(o.found[kind][support][:], acceptancesOf(priors[:]...))
		}
		copy(o.resumed[kind][:], acceptancesOf(0.25, 0.45, 0.75, 0.85))
	}
	return o
}

func newLookup(prompt []int32, sources Sources, acceptance *lookupAcceptance) *lookup {
	l := &lookup{acceptance: acceptance}
	if sources.NGram {
		// The index has room for a reply too. A longer one only makes its searches less thorough.
		l.own = newCorpus(sdk.DraftNGram, len(prompt)+4096)
		l.own.grow(prompt, 0)
	}
	if len(sources.Prediction) > 0 {
		// With the prompt's end before it, the prediction matches from the reply's first token.
		tokens := slices.Concat(prompt[max(len(prompt)-maxMatch, 0):], sources.Prediction)
		l.prediction = newCorpus(sdk.DraftPrediction, len(tokens))
		l.prediction.grow(tokens, len(tokens)-len(sources.Prediction))
	}
	return l
}

// kind is 1 for earlier replies, and 0 for the request's own text. It indexes cursors and acceptance rates.
func (c *corpus) kind() int {
	if c.source == sdk.DraftHistory {
		return 1
	}
	return 0
}

func (p occurrence) strength() int {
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
	l.text = append(l.text[:0], tokens[max(len(tokens)-maxMatch, 0):]...)
	l.drafted, l.occurrences, l.editing = 0, l.occurrences[:0], nil
	if c := l.cursors[0]; c.in != nil {
		// The last step may have ended inside an edit.
		since := tokens[c.length:]
		if e := l.editAt(c.in, c.at); e != nil && len(since) > 0 && len(since) < len(e.to) && slices.Equal(since, e.to[:len(since)]) {
			l.startEdit(e, occurrence{in: c.in, at: c.at, match: minCopyMatch, resumed: true}, len(since))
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

// resume finds the positions where a copy may continue, when it broke off that many tokens ago.
func (l *lookup) resume(c cursor, since int) {
	for at := c.at; at < min(c.at+resumeWithin, len(c.in.tokens)) && c.in.tokens[at] >= 0; at++ {
		// If nothing matches, assume that one token was replaced.
		if p := c.in.occurrence(at, l.text); p.match > 0 || at == c.at+1 && since > 0 && since <= 2 {
			p.resumed = p.match < maxMatch/2
			l.occurrences = append(l.occurrences, p)
			if since == 0 || p.match > 0 {
				return
			}
		}
	}
}

func (l *lookup) search() {
	known := len(l.occurrences)
	for _, c := range []*corpus{l.prediction, l.own, l.history} {
		if c != nil {
			l.occurrences = c.search(l.occurrences, l.text)
		}
	}
	found := slices.DeleteFunc(l.occurrences[known:], func(p occurrence) bool {
		return slices.ContainsFunc(l.occurrences[:known], func(q occurrence) bool { return p.in == q.in && p.at == q.at })
	})
	l.occurrences = l.occurrences[:known+len(found)]
}

// tokenAt returns the token at an occurrence, or a negative number if there is none.
func (l *lookup) tokenAt(p occurrence) int32 {
	switch beyond := p.at - len(p.in.tokens); {
	case beyond < 0:
		return p.in.tokens[p.at]
	case p.in == l.own && beyond < l.drafted:
		// A repeating pattern continues into its own draft tokens.
		return l.text[len(l.text)-l.drafted+beyond]
	}
	return -1
}

// next returns the next draft token among the allowed ones. If there is none, the result has a nil acceptance.
func (l *lookup) next(allowed func(int32) bool) draftToken {
	if e := l.editing; e != nil {
		return l.editToken(e, allowed)
	}
	v, share := l.tally(allowed)
	if v.count == 0 {
		return draftToken{}
	}
	p := v.best
	if e := l.editAt(p.in, p.at); e != nil && p.strength() >= minCopyMatch {
		l.startEdit(e, p, 0)
		return l.editToken(e, allowed)
	}
	g := draftToken{token: v.token, source: p.in.source, from: p}
	switch band := bits.Len(uint(min(p.match, maxMatch))); {
	case p.resumed && band < len(l.acceptance.resumed[0]):
		g.acceptance = &l.acceptance.resumed[p.in.kind()][band]
	case share < 0.75:
		g.acceptance = &l.acceptance.found[p.in.kind()][0][band-1]
	default:
		g.acceptance = &l.acceptance.found[p.in.kind()][min(v.count, 2)][band-1]
	}
	g.chance = g.acceptance.chance()
	return g
}

// editAt returns the edit that is expected to apply at that position, if any.
func (l *lookup) editAt(in *corpus, at int) *edit {
	for _, e := range l.edits {
		if end := at + len(e.from); in.kind() == 0 && e.acceptance.chance() > 0.5 && end <= len(in.tokens) && slices.Equal(in.tokens[at:end], e.from) {
			return e
		}
	}
	return nil
}

// startEdit sets the copy to go on after the edit, of which that many tokens are written.
func (l *lookup) startEdit(e *edit, p occurrence, written int) {
	p.at += len(e.from)
	l.editing, l.edited, l.occurrences = e, written, append(l.occurrences[:0], p)
}

func (l *lookup) editToken(e *edit, allowed func(int32) bool) draftToken {
	if !allowed(e.to[l.edited]) {
		return draftToken{}
	}
	return draftToken{token: e.to[l.edited], source: l.occurrences[0].in.source, chance: e.acceptance.chance(), acceptance: &e.acceptance}
}

// tally returns the allowed token with the most votes, and its share of them. Longer and later matches weigh more.
func (l *lookup) tally(allowed func(int32) bool) (best vote, share float64) {
	l.votes = l.votes[:0]
	var in *corpus
	var recency, total float64
	for _, p := range l.occurrences {
		if recency *= voteDecay; p.in != in {
			in, recency = p.in, 1
		}
		token := l.tokenAt(p)
		i := slices.IndexFunc(l.votes, func(v vote) bool { return v.token == token })
		if i < 0 {
			i, l.votes = len(l.votes), append(l.votes, vote{token: token, best: p})
		}
		v, strength := &l.votes[i], float64(min(p.strength(), maxMatch))
		if p.match == 0 {
			strength = unmatchedStrength[p.in.kind()]
		}
		v.weight, v.count = v.weight+recency*strength*strength*strength, v.count+1
		if min(p.strength(), maxMatch) > v.best.strength() {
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

// advance adds a token to the draft, whichever source proposed it.
func (l *lookup) advance(token int32) {
	l.text, l.drafted = append(l.text, token), l.drafted+1
	if e := l.editing; e != nil && e.to[l.edited] == token {
		if l.edited++; l.edited == len(e.to) {
			l.editing = nil
		}
		return
	}
	l.editing, l.occurrences = nil, slices.DeleteFunc(l.occurrences, func(p occurrence) bool { return l.tokenAt(p) != token })
	for i := range l.occurrences {
		l.occurrences[i].at++
		l.occurrences[i].match++
	}
	if len(l.occurrences) == 0 {
		l.search()
	}
}

// copied records that the occurrence p correctly predicted the last of the tokens.
func (l *lookup) copied(p occurrence, tokens []int32) {
	c, least := &l.cursors[p.in.kind()], minCopyMatch
	if !p.resumed && c.in != nil && len(tokens)-c.length <= resumeWithin {
		// A short copy from elsewhere, such as a new name, may be only an edit within the current copy.
		least = 2 * minCopyMatch
	}
	if p.strength() < least {
		return
	}
	if end, length := p.at-p.match, len(tokens)-1-p.match; c.in == p.in && p.in.kind() == 0 && end <= len(p.in.tokens) &&
		end > c.at && end <= c.at+maxEditTokens && length > c.length && length <= c.length+maxEditTokens {
		e := &edit{slices.Clone(p.in.tokens[c.at:end]), slices.Clone(tokens[c.length:length]), newAcceptance(0.6)}
		l.edits = slices.DeleteFunc(l.edits, func(old *edit) bool { return slices.Equal(old.from, e.from) })
		l.edits = slices.Insert(l.edits[:min(len(l.edits), maxEdits-1)], 0, e)
	}
	*c = cursor{p.in, p.at + 1, len(tokens)}
}
