package chat

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A character is masked by writing each of its bytes b as the private-use character maskBase+b.
// That needs no state to undo, so it survives a template that trims, splits or joins the string.
const (
	maskBase rune = 0x10FE00
	// maskLead is the first byte of every mask character.
	maskLead = 0xF4
	// Our own sentinels are the masks of bytes that UTF-8 never uses, so no masked string holds one.
	firstSentinel = maskBase + 0xFE
	imageSentinel = string(firstSentinel)
	placeholder   = string(firstSentinel + 1)
)

func isMask(r rune) bool { return r&^0xFF == maskBase }

// mask hides the first character of every control token that s spells, or that it leaves unfinished
// at its end, where the next string could finish it. With partial set, any beginning of one is hidden.
// Mask characters in s are masked in their turn.
func (c *ControlTokens) mask(s string, partial bool) string {
	s = strings.ToValidUTF8(s, string(utf8.RuneError))
	end := len(strings.TrimRightFunc(s, isSpace))
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); i++ {
		if !c.control.starts[s[i]] && s[i] != maskLead {
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		whole, agreed := c.control.match(s[i:])
		unfinished := agreed >= size && (partial || i+agreed >= end)
		if whole > 0 || unfinished || isMask(r) {
			out.WriteString(s[done:i])
			done = i + size
			out.WriteString(hide(s[i:done]))
		}
		i += size - 1
	}
	if done == 0 {
		return s
	}
	out.WriteString(s[done:])
	return out.String()
}

// hide masks all of s.
func hide(s string) string {
	masked := make([]rune, len(s))
	for i := range len(s) {
		masked[i] = maskBase + rune(s[i])
	}
	return string(masked)
}

// isSpace reports whether Python's strip removes r.
func isSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

func unmask(s string) string {
	if strings.IndexByte(s, maskLead) < 0 {
		return s
	}
	var out strings.Builder
	out.Grow(len(s))
	for _, r := range s {
		if isMask(r) {
			out.WriteByte(byte(r - maskBase))
		} else {
			out.WriteRune(r)
		}
	}
	// A template that slices a string may have kept only some bytes of a masked character.
	return strings.ToValidUTF8(out.String(), string(utf8.RuneError))
}
