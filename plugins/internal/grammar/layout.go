package grammar

import "strings"

const (
	maxStyledDepth = 8
	maxGapBytes    = 64
)

// Style is the optional white space that a model last wrote at each kind of position in JSON. The zero value has seen
// none.
type Style struct {
	// opened is the space after the opening bracket at each depth.
	opened [maxStyledDepth + 1]spacing
	// comma is the space after a comma, where the items share a line. outside is the space around a tool call's
	// markers.
	comma, colon, outside spacing
}

type spacing struct {
	space string
	// known says that the model has written it.
	known bool
}

func (h spacing) or(usual string) string {
	if h.known {
		return h.space
	}
	return usual
}

func (h spacing) breaksLine() bool { return strings.Contains(h.space, "\n") }

// layout follows a text's brackets and white space.
type layout struct {
	Style
	depth int
	// last is the latest byte that was not white space, or 0 if it was part of a value. pending is the white space
	// since then.
	last    byte
	pending string
}

// follow consumes a text that is allowed in that state.
func (l *layout) follow(m *Matcher, s *state, text string) {
	for i := 0; i < len(text) && m.root != nil; i++ {
		l.add(m, s, text[i])
		s = m.step(s, text[i])
	}
}

func (l *layout) add(m *Matcher, s *state, c byte) {
	if isSpace(c) {
		if len(l.pending) < maxGapBytes {
			l.pending += string(rune(c))
		}
		return
	}
	if strings.IndexByte("{[]},:<>", c) < 0 || c != '>' && !m.options(s).names(c) {
		c = 0
	}
	if h := l.spacingBefore(c); h != nil && m.options(s).constrained {
		*h = spacing{l.pending, true}
	}
	switch l.last, l.pending = c, ""; {
	case isOpener(c):
		l.depth++
	case isCloser(c):
		l.depth = max(l.depth-1, 0)
	}
}

// spacingBefore returns the entry of the Style that describes the white space before a byte, or nil.
func (l *layout) spacingBefore(next byte) *spacing {
	switch {
	case isCloser(next):
	case isOpener(l.last):
		return l.openedAt(l.depth)
	case l.last == ',' && !l.openedAt(l.depth).breaksLine():
		return &l.comma
	case l.last == ':':
		return &l.colon
	case l.depth == 0 && (l.last == '>' || isCloser(l.last)):
		return &l.outside
	}
	return nil
}

func (l *layout) openedAt(depth int) *spacing { return &l.opened[min(depth, maxStyledDepth)] }

// before returns the white space that is likely to come before a byte, and whether that is based on what the model has
// written.
func (l *layout) before(next byte) (space string, sure bool) {
	inner, outer := l.openedAt(l.depth), l.openedAt(max(l.depth-1, 0))
	switch h := l.spacingBefore(next); {
	case h == inner && !h.known && outer.breaksLine():
		space = outer.space + strings.TrimLeft(l.opened[1].space, "\r\n")
	case h == inner:
		space, sure = h.space, h.known || outer.known
	case h == &l.outside:
		space, sure = h.or("\n"), true
	case h != nil:
		space, sure = h.or(" "), true
	case isCloser(next) && inner.breaksLine() && !isOpener(l.last):
		space, sure = outer.or("\n"), true
	case l.last == ',':
		space, sure = inner.space, true
	default:
		sure = true
	}
	if rest, ok := strings.CutPrefix(space, l.pending); ok {
		return rest, sure
	}
	return "", false
}

func isSpace(c byte) bool  { return strings.IndexByte(space, c) >= 0 }
func isOpener(c byte) bool { return c == '{' || c == '[' }
func isCloser(c byte) bool { return c == '}' || c == ']' }
