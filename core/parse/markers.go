package parse

import (
	"regexp"
	"slices"
	"strings"
)

const blanks = " \t\r\n"

// markers is a run of markup. Its blank items are the white space that a template writes, but the reader accepts any
// white space between the others.
type markers []string

// A placeholder is a marker that stands for something that differs from call to call.
const (
	namePlaceholder = "\x01"
	// numberedPlaceholder is a name in the form functions.NAME:0.
	numberedPlaceholder = "\x02"
	// idPlaceholder is an id or a running number of the model's own.
	idPlaceholder   = "\x03"
	keyPlaceholder  = "\x04"
	typePlaceholder = "\x05"

	placeholders = namePlaceholder + numberedPlaceholder + idPlaceholder + keyPlaceholder + typePlaceholder
)

func isPlaceholder(marker string) bool {
	return len(marker) == 1 && strings.Contains(placeholders, marker)
}

func isName(marker string) bool { return marker == namePlaceholder || marker == numberedPlaceholder }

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

// lex cuts markup between tags, and around placeholders, white space, commas and parentheses.
func lex(text string) (m markers) {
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
		case strings.IndexByte(placeholders+"(),", c) >= 0:
			cut(i)
			cut(i + 1)
		}
	}
	cut(len(text))
	return m
}

func (m markers) String() string { return strings.Join(m, "") }

// nonBlank returns the markers that are not white space.
func (m markers) nonBlank() markers { return slices.DeleteFunc(slices.Clone(m), blank) }

// first returns the first marker that is not blank, if there is one.
func (m markers) first() string {
	if m = m.trimLeft(); len(m) > 0 {
		return m[0]
	}
	return ""
}

func (m markers) trimLeft() markers {
	for len(m) > 0 && blank(m[0]) {
		m = m[1:]
	}
	return m
}

func (m markers) trimRight() markers {
	for len(m) > 0 && blank(m[len(m)-1]) {
		m = m[:len(m)-1]
	}
	return m
}

// optionalID reports that the marker at i introduces an id, which a model may leave out with it.
func (m markers) optionalID(i int) bool {
	return i > 0 && i+1 < len(m) && isName(m[i-1]) && m[i+1] == idPlaceholder && tag.FindString(m[i]) == m[i]
}

// cutPrefix returns the common prefix of a and b, and the rest of each.
func cutPrefix(a, b markers) (common, restA, restB markers) {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n:n], a[n:], b[n:]
}

// cutSuffix returns the common suffix of a and b, and the rest of each.
func cutSuffix(a, b markers) (common, restA, restB markers) {
	i, j := len(a), len(b)
	for i > 0 && j > 0 && a[i-1] == b[j-1] {
		i, j = i-1, j-1
	}
	return a[i:], a[:i:i], b[:j:j]
}

// commonPrefix returns what all the texts begin with. It never splits a tag or a word.
func commonPrefix(text string, others ...string) string {
	common := markers(lexemes.FindAllString(text, -1))
	for _, other := range others {
		common, _, _ = cutPrefix(common, lexemes.FindAllString(other, -1))
	}
	return common.String()
}
