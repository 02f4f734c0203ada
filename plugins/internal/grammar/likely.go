package grammar

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Uncertainty says why a [Likely] token could be wrong. A token has the greatest uncertainty of its bytes.
type Uncertainty uint8

// The kinds of uncertainty, from least to most.
const (
	// Forced text is certain, but the model could split it into other tokens.
	Forced Uncertainty = iota
	// Usual text is white space in the reply's own style, or the only literal that the grammar offers.
	Usual
	// Branch is the first of several alternatives.
	Branch
	// Closing ends a value that could continue.
	Closing
)

// Likely is a draft token that the constraint forces, or makes very likely.
type Likely struct {
	Token       int32
	Uncertainty Uncertainty
}

const (
	maxLikelyBytes = 96
	// maxTokenized bounds the texts whose tokens a drafter caches.
	maxTokenized = 256
)

// Likely returns the tokens that the constraint leads to, up to the next free value. It does not check them against bans.
func (a Lookahead) Likely() (tokens []Likely) {
	m := a.drafter.guide.matcher
	for _, id := range m.forced(a.at.Position) {
		tokens = append(tokens, Likely{id, Forced})
	}
	if tokens != nil || m.root == nil {
		return tokens
	}
	m.fuel = lookaheadFuel
	text, uncertainties := m.likelyText(a.at.state, a.layout)
	at := 0
	for _, id := range a.drafter.tokenize(text) {
		size := len(m.vocab.tokens[id].Piece)
		if text[at] == codeStart {
			size = len(code(id))
		}
		// A token that extends past the known text serves only to show where the one before it ends.
		if at+size > len(uncertainties) {
			break
		}
		tokens, at = append(tokens, Likely{id, slices.Max(uncertainties[at : at+size])}), at+size
	}
	return tokens
}

// likelyText returns the likely continuation, with an uncertainty for each byte. The text may have one more byte, an
// example of what comes next, so that its end is tokenized as it would be in context.
func (m *Matcher) likelyText(s *state, l layout) (string, []Uncertainty) {
	var text []byte
	var uncertainties []Uncertainty
	for len(text) <= maxLikelyBytes && !s.complete {
		next, uncertainty := m.likelyNext(s, &l)
		if next == "" || uncertainty == Closing && len(text) > 0 {
			if i := slices.IndexFunc([]byte("a1"), func(c byte) bool { return m.step(s, c) != m.dead }); i >= 0 {
				text = append(text, "a1"[i])
			}
			break
		}
		l.follow(m, s, next)
		s, text, uncertainties = m.feed(s, next), append(text, next...), append(uncertainties, slices.Repeat([]Uncertainty{uncertainty}, len(next))...)
	}
	return string(text), uncertainties[:min(len(uncertainties), maxLikelyBytes)]
}

// likelyNext returns the next byte, or the white space before it or before a free value. It returns "" if nothing is
// likely.
func (m *Matcher) likelyNext(s *state, l *layout) (string, Uncertainty) {
	if s.stage.phase == gap {
		if rest, ok := strings.CutPrefix(m.reasoning.AfterClose, s.stage.held); ok && strings.HasPrefix(rest, "\n") {
			return "\n", Usual
		}
	}
	o := m.options(s)
	if !o.constrained {
		return "", Forced
	}
	c, uncertainty, ok := m.likelyByte(s, o, l)
	if o.spaced && uncertainty != Forced {
		space, sure := l.before(c)
		if !sure {
			uncertainty = max(uncertainty, Branch)
		}
		if after := m.feed(s, space); space != "" && after != m.dead {
			// White space is right whichever branch follows, unless it differs between them.
			if sure && uncertainty == Branch && !isCloser(c) {
				uncertainty = Usual
			}
			return space, uncertainty
		}
	}
	if !ok || m.step(s, c) == m.dead {
		return "", Forced
	}
	return string([]byte{c}), uncertainty
}

// likelyByte returns the likely byte after any optional white space. It reports false where a free value begins.
func (m *Matcher) likelyByte(s *state, o *options, l *layout) (_ byte, _ Uncertainty, ok bool) {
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
	named, uncertainty := o.named, Usual
	switch numeric := others.Has('1') && !others.Has('a') && !slices.Contains(named, '1'); {
	case others.Len() == 1:
		return others.Least(), Usual, true
	case len(o.closing) > 0 && (numeric || len(named) == 0):
		named, uncertainty = o.closing, Closing
	case len(named) == 0 || numeric && !slices.Contains(named, '"'):
		return 0, Usual, false
	}
	if slices.Contains(named, '"') {
		named = slices.DeleteFunc(slices.Clone(named), func(c byte) bool { return c == '\'' })
	}
	if len(named) > 1 {
		uncertainty = max(uncertainty, Branch)
	}
	// A call may have more keys after its arguments, but seldom does.
	endsCall := len(m.triggers) > 0 && l.depth == 1 && l.last == '}'
	switch closer, comma := slices.IndexFunc(named, isCloser), slices.Contains(named, ','); {
	case comma && closer >= 0 && (endsCall || !m.hasKnownMember(m.step(s, ','))):
		return named[closer], uncertainty, true
	case comma:
		return ',', uncertainty, true
	case slices.Contains(named, '"'):
		return '"', uncertainty, true
	}
	return named[max(slices.IndexFunc(named, func(c byte) bool { return !isCloser(c) }), 0)], uncertainty, true
}

// hasKnownMember reports whether the grammar knows how the next member begins: with a bracket, or with a declared key.
func (m *Matcher) hasKnownMember(s *state) bool {
	named := m.options(s).named
	if slices.Contains(named, '"') {
		return slices.ContainsFunc(m.options(m.step(s, '"')).named, func(c byte) bool { return c != '"' })
	}
	return slices.ContainsFunc(named, isOpener)
}

// tokenize tokenizes a text as the model would, with the control tokens that the constraint allows or names.
func (d *drafter) tokenize(text string) []int32 {
	ids, ok := d.tokenized[text]
	if !ok && text != "" {
		if len(d.tokenized) == maxTokenized {
			clear(d.tokenized)
		}
		ids = d.guide.matcher.tokenize(text)
		d.tokenized[text] = ids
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
		spelling := m.vocab.tokens[id].Piece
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

// continuation tokenizes as much as it can of a text that follows other tokens, and reports whether that is all of it.
func (v *Vocabulary) continuation(text string) (ids []int32, whole bool) {
	if v.Encode != nil && text != "" && utf8.ValidString(text) {
		// A tokenizer may add a space before a text. With a line break in front, the space goes before that.
		for _, before := range []string{"", "\n"} {
			encoded, rest := v.Encode(before+text), text
			for i := len(encoded) - 1; i >= 0 && v.tokens[encoded[i]].Piece != ""; i-- {
				if rest, whole = strings.CutSuffix(rest, v.tokens[encoded[i]].Piece); !whole {
					break
				} else if rest == "" && (i == 0 || before != "") {
					return encoded[i:], true
				}
			}
		}
	}
	for id, ok := v.longest(text); ok; id, ok = v.longest(text) {
		ids, text = append(ids, id), text[len(v.tokens[id].Piece):]
	}
	return ids, text == ""
}
