package grammar

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Most tokens are plain: a few whole characters that a JSON string takes unescaped. Where all such characters lead to
// the same state, as inside a string, a mask adds the plain tokens at once, and walks only the trie of the others.

const longestPlain = 24

// plainChars spells the plain characters, each as a range for each byte.
var plainChars = [][][2]byte{
	{{' ', '"' - 1}},
	{{'"' + 1, '\\' - 1}},
	{{'\\' + 1, 0x7F}},
	{{0xC2, 0xDF}, {0x80, 0xBF}},
	{{0xE0, 0xE0}, {0xA0, 0xBF}, {0x80, 0xBF}},
	{{0xE1, 0xEC}, {0x80, 0xBF}, {0x80, 0xBF}},
	{{0xED, 0xED}, {0x80, 0x9F}, {0x80, 0xBF}},
	{{0xEE, 0xEF}, {0x80, 0xBF}, {0x80, 0xBF}},
	{{0xF0, 0xF0}, {0x90, 0xBF}, {0x80, 0xBF}, {0x80, 0xBF}},
	{{0xF1, 0xF3}, {0x80, 0xBF}, {0x80, 0xBF}, {0x80, 0xBF}},
	{{0xF4, 0xF4}, {0x80, 0x8F}, {0x80, 0xBF}, {0x80, 0xBF}},
}

func (t Token) plain() bool {
	return !t.special() && utf8.ValidString(t.Piece) && utf8.RuneCountInString(t.Piece) <= longestPlain &&
		!strings.ContainsFunc(t.Piece, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' })
}

// plainMasks returns the plain tokens of up to each number of characters.
func plainMasks(tokens []Token) (upTo [longestPlain + 1]Mask) {
	for n := range upTo {
		upTo[n] = emptyMask(len(tokens))
	}
	for id, t := range tokens {
		if t.plain() {
			upTo[utf8.RuneCountInString(t.Piece)].add(int32(id))
		}
	}
	for n := range longestPlain {
		for i, word := range upTo[n] {
			upTo[n+1][i] |= word
		}
	}
	return upTo
}

// plainMask returns a new mask of the allowed plain tokens, and whether their length alone decided that. If not, the
// mask is empty.
func (m *Matcher) plainMask(s *state) (Mask, bool) {
	for n := range longestPlain {
		switch s = m.afterPlain(s); s {
		case nil:
			return slices.Clone(m.vocab.plain[0]), false
		case m.dead:
			return slices.Clone(m.vocab.plain[n]), true
		}
	}
	return slices.Clone(m.vocab.plain[longestPlain]), true
}

// afterPlain returns the state that every plain character leads to, or nil if they differ.
func (m *Matcher) afterPlain(from *state) (common *state) {
	for _, char := range plainChars {
		s := from
		for _, span := range char {
			next := m.step(s, span[0])
			for c := span[0] + 1; c <= span[1]; c++ {
				if m.classes[c] != m.classes[c-1] && m.step(s, c) != next {
					return nil
				}
			}
			s = next
		}
		if common != nil && s != common {
			return nil
		}
		common = s
	}
	return common
}
