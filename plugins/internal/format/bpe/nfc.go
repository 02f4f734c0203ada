package bpe

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// nfc returns Unicode's NFC form of a text. Package norm inserts a grapheme joiner into a run of over 30 marks, which
// would become extra tokens, so such a text is composed here.
func nfc(text string) string {
	if composed := norm.NFC.String(text); strings.Count(composed, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return composed
	}
	var out []rune
	starter := -1
	for _, r := range decompose(text) {
		if last := len(out) - 1; starter >= 0 && (last == starter || combiningClass(out[last]) < combiningClass(r)) {
			if pair := []rune(norm.NFC.String(string([]rune{out[starter], r}))); len(pair) == 1 {
				out[starter] = pair[0]
				continue
			}
		}
		if combiningClass(r) == 0 {
			starter = len(out)
		}
		out = append(out, r)
	}
	return string(out)
}

// decompose is Unicode's NFD.
func decompose(text string) (runes []rune) {
	for _, r := range text {
		runes = append(runes, []rune(norm.NFD.String(string(r)))...)
	}
	for start, end := 0, 0; start < len(runes); start = end + 1 {
		for end = start; end < len(runes) && combiningClass(runes[end]) != 0; {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int { return cmp.Compare(combiningClass(a), combiningClass(b)) })
	}
	return runes
}

func combiningClass(r rune) uint8 { return norm.NFD.Properties(utf8.AppendRune(nil, r)).CCC() }
