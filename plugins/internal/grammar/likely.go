package grammar

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Doubt says why a [Likely] token could be wrong. A token has the greatest doubt of its bytes.
type Doubt uint8

// The kinds of doubt.
const (
	// Forced text could only be cut into other tokens.
	Forced Doubt = iota
	// Usual text has the reply's own white space, or is the one thing that the grammar spells out.
	Usual
	// Branch is the first of several ways.
	Branch
	// Closing ends a value that could go on.
	Closing
)

// Likely is a token that the constraint forces, or nearly.
type Likely struct {
	Token int32
	Doubt Doubt
}

const (
	maxLikelyBytes = 96
	// maxSpelled bounds the texts whose tokens a guesser remembers.
	maxSpelled = 256
)

// Likely returns the tokens that the constraint leads to, up to the next free value. It does not check them against bans.
func (a Ahead) Likely() (tokens []Likely) {
	m := a.guesser.guide.matcher
	for _, id := range m.forced(a.at.Position) {
		tokens = append(tokens, Likely{id, Forced})
	}
	if tokens != nil || m.root == nil {
		return tokens
	}
	m.fuel = aheadFuel
	text, doubts := m.likelyText(a.at.state, a.layout)
	at := 0
	for _, id := range a.guesser.tokenize(text) {
		size := len(m.vocab.tokens[id].Spelling)
		if text[at] == codeStart {
			size = len(code(id))
		}
		// The token that reaches past what is known shows only where the one before it ends.
		if at+size > len(doubts) {
			break
		}
		tokens, at = append(tokens, Likely{id, slices.Max(doubts[at : at+size])}), at+size
	}
	return tokens
}

// likelyText has a doubt for each byte. One more byte may follow, as a sample of what comes next.
func (m *Matcher) likelyText(s *state, l layout) (string, []Doubt) {
	var text []byte
	var doubts []Doubt
	for len(text) <= maxLikelyBytes && !s.complete {
		next, doubt := m.likelyNext(s, &l)
		if next == "" || doubt == Closing && len(text) > 0 {
			if i := slices.IndexFunc([]byte("a1"), func(c byte) bool { return m.step(s, c) != m.dead }); i >= 0 {
				text = append(text, "a1"[i])
			}
			break
		}
		l.follow(m, s, next)
		s, text, doubts = m.feed(s, next), append(text, next...), append(doubts, slices.Repeat([]Doubt{doubt}, len(next))...)
	}
	return string(text), doubts[:min(len(doubts), maxLikelyBytes)]
}

// likelyNext returns the next byte, the white space before it, or the white space that a value needs no guess for.
func (m *Matcher) likelyNext(s *state, l *layout) (string, Doubt) {
	if s.stage.phase == gap {
		if rest, ok := strings.CutPrefix(m.reasoning.AfterClose, s.stage.held); ok && strings.HasPrefix(rest, "\n") {
			return "\n", Usual
		}
	}
	o := m.options(s)
	if !o.constrained {
		return "", Forced
	}
	c, doubt, ok := m.likelyByte(s, o, l)
	if o.spaced && doubt != Forced {
		space, sure := l.before(c)
		if !sure {
			doubt = max(doubt, Branch)
		}
		if after := m.feed(s, space); space != "" && after != m.dead {
			// White space says nothing of a branch, unless it differs between them.
			if sure && doubt == Branch && !isCloser(c) {
				doubt = Usual
			}
			return space, doubt
		}
	}
	if !ok || m.step(s, c) == m.dead {
		return "", Forced
	}
	return string([]byte{c}), doubt
}

// likelyByte looks past optional white space. It fails where a value begins.
func (m *Matcher) likelyByte(s *state, o *options, l *layout) (_ byte, _ Doubt, ok bool) {
	for s.stage.otherwise != nil {
		s = s.stage.otherwise
	}
	others := s.first
	if others.Remove('\\'); others.Len() == 0 {
		return '\\', Forced, true
	} else if others.Len() == 1 {
		return others.Least(), Forced, true
	}
	for i := 0; o.spaced && i < len(space); i++ {
		others.Remove(space[i])
	}
	named, doubt := o.named, Usual
	switch numeric := others.Has('1') && !others.Has('a') && !slices.Contains(named, '1'); {
	case others.Len() == 1:
		return others.Least(), Usual, true
	case len(o.closing) > 0 && (numeric || len(named) == 0):
		named, doubt = o.closing, Closing
	case len(named) == 0 || numeric && !slices.Contains(named, '"'):
		return 0, Usual, false
	}
	if slices.Contains(named, '"') {
		named = slices.DeleteFunc(slices.Clone(named), func(c byte) bool { return c == '\'' })
	}
	if len(named) > 1 {
		doubt = max(doubt, Branch)
	}
	// A call may have more keys after its arguments, but seldom does.
	endsCall := len(m.triggers) > 0 && l.depth == 1 && l.last == '}'
	switch closer, comma := slices.IndexFunc(named, isCloser), slices.Contains(named, ','); {
	case comma && closer >= 0 && (endsCall || !m.spellsMore(m.step(s, ','))):
		return named[closer], doubt, true
	case comma:
		return ',', doubt, true
	case slices.Contains(named, '"'):
		return '"', doubt, true
	}
	return named[max(slices.IndexFunc(named, func(c byte) bool { return !isCloser(c) }), 0)], doubt, true
}

// spellsMore reports that the grammar knows of a next member: it is an object, or has a declared key.
func (m *Matcher) spellsMore(s *state) bool {
	named := m.options(s).named
	if slices.Contains(named, '"') {
		return slices.ContainsFunc(m.options(m.step(s, '"')).named, func(c byte) bool { return c != '"' })
	}
	return slices.ContainsFunc(named, isOpener)
}

// tokenize spells a text as the model would, with the control tokens that the constraint allows or names.
func (gs *guesser) tokenize(text string) []int32 {
	ids, ok := gs.spelled[text]
	if !ok && text != "" {
		if len(gs.spelled) == maxSpelled {
			clear(gs.spelled)
		}
		ids = gs.guide.matcher.tokenize(text)
		gs.spelled[text] = ids
	}
	return ids
}

func (m *Matcher) tokenize(text string) []int32 {
	at, size, mark := len(text), 0, int32(0)
	if i := strings.IndexByte(text, codeStart); i >= 0 {
		if at = i; len(text) >= i+len(code(0)) {
			size, mark = len(code(0)), int32(text[i+1])<<16|int32(text[i+2])<<8|int32(text[i+3])
		}
	}
	for id := range m.controls {
		spelling := m.vocab.tokens[id].Spelling
		if i := strings.Index(text, spelling); i >= 0 && (i < at || i == at && len(spelling) > size) {
			at, size, mark = i, len(spelling), id
		}
	}
	ids, whole := m.vocab.continuation(text[:at])
	if !whole || size == 0 || int(mark) >= len(m.vocab.tokens) {
		return ids
	}
	return slices.Concat(ids, []int32{mark}, m.tokenize(text[at+size:]))
}

// continuation spells as much as it can of a text that follows other tokens, and reports whether that is all.
func (v *Vocabulary) continuation(text string) (ids []int32, whole bool) {
	if v.Encode != nil && text != "" && utf8.ValidString(text) {
		// A tokenizer may put a space before a text. That then falls on the line break.
		for _, before := range []string{"", "\n"} {
			encoded, rest := v.Encode(before+text), text
			for i := len(encoded) - 1; i >= 0 && v.tokens[encoded[i]].Spelling != ""; i-- {
				if rest, whole = strings.CutSuffix(rest, v.tokens[encoded[i]].Spelling); !whole {
					break
				} else if rest == "" && (i == 0 || before != "") {
					return encoded[i:], true
				}
			}
		}
	}
	for id, ok := v.longest(text); ok; id, ok = v.longest(text) {
		ids, text = append(ids, id), text[len(v.tokens[id].Spelling):]
	}
	return ids, text == ""
}
