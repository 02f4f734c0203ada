package parse

import (
	"regexp"
	"slices"
	"strings"
)

const blanks = " \t\r\n"

// marks is a stretch of markup. Its blank marks are written, but any white space is read between the others.
type marks []string

// A slot is a mark that stands for what differs from call to call.
const (
	nameSlot = "\x01"
	// numberedSlot is a name in the form functions.NAME:0.
	numberedSlot = "\x02"
	// idSlot is an id or a running number of the model's own.
	idSlot   = "\x03"
	keySlot  = "\x04"
	typeSlot = "\x05"

	slots = nameSlot + numberedSlot + idSlot + keySlot + typeSlot
)

func isSlot(mark string) bool { return len(mark) == 1 && strings.Contains(slots, mark) }

func isName(mark string) bool { return mark == nameSlot || mark == numberedSlot }

func isBlank(c byte) bool { return strings.IndexByte(blanks, c) >= 0 }

func blank(s string) bool { return trim(s) == "" }

func trim(s string) string { return strings.Trim(s, blanks) }

func leadingSpace(s string) string { return s[:len(s)-len(strings.TrimLeft(s, blanks))] }

func trailingSpace(s string) string { return s[len(strings.TrimRight(s, blanks)):] }

const tagPattern = `<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]`

var (
	// tag matches what prose is unlikely to hold, such as <tool_call> or [TOOL_CALLS].
	tag     = regexp.MustCompile(tagPattern)
	lexemes = regexp.MustCompile(`(?s)` + tagPattern + `|[\w=]+|.`)
)

// lex cuts markup between tags, and around slots, white space, commas and parentheses.
func lex(text string) (m marks) {
	inTag, start := false, 0
	cut := func(at int) {
		if at > start {
			m, start = append(m, text[start:at]), at
		}
	}
	for i := 0; i < len(text); i++ {
		switch c, rest := text[i], text[i+1:]; {
		case c == '<':
			inTag = true
		case c == '>':
			if inTag = false; strings.HasPrefix(rest, "<") || strings.HasPrefix(rest, "]<") {
				cut(i + 1)
			}
		case c == ' ' && inTag:
		case isBlank(c):
			cut(i)
			i += len(leadingSpace(rest))
			cut(i + 1)
		case strings.IndexByte(slots+"(),", c) >= 0:
			cut(i)
			cut(i + 1)
		}
	}
	cut(len(text))
	return m
}

func (m marks) String() string { return strings.Join(m, "") }

// solid returns the marks that are not blank.
func (m marks) solid() marks { return slices.DeleteFunc(slices.Clone(m), blank) }

// first returns the first mark that is not blank, if there is one.
func (m marks) first() string {
	if m = m.trimLeft(); len(m) > 0 {
		return m[0]
	}
	return ""
}

func (m marks) trimLeft() marks {
	for len(m) > 0 && blank(m[0]) {
		m = m[1:]
	}
	return m
}

func (m marks) trimRight() marks {
	for len(m) > 0 && blank(m[len(m)-1]) {
		m = m[:len(m)-1]
	}
	return m
}

// optionalID reports that the mark at i introduces an id, which a model may leave out with it.
func (m marks) optionalID(i int) bool {
	return i > 0 && i+1 < len(m) && isName(m[i-1]) && m[i+1] == idSlot && tag.FindString(m[i]) == m[i]
}

// cutPrefix returns what two stretches begin with, and the rest of each.
func cutPrefix(a, b marks) (common, restA, restB marks) {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n:n], a[n:], b[n:]
}

// cutSuffix returns what two stretches end with, and the rest of each.
func cutSuffix(a, b marks) (common, restA, restB marks) {
	i, j := len(a), len(b)
	for i > 0 && j > 0 && a[i-1] == b[j-1] {
		i, j = i-1, j-1
	}
	return a[i:], a[:i:i], b[:j:j]
}

// commonPrefix returns what all the texts begin with, and never part of a tag or a word.
func commonPrefix(text string, others ...string) string {
	common := marks(lexemes.FindAllString(text, -1))
	for _, other := range others {
		common, _, _ = cutPrefix(common, lexemes.FindAllString(other, -1))
	}
	return common.String()
}
