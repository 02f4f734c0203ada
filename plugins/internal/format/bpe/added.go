package bpe

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// AroundAdded returns an encoder that matches the added tokens, which are keyed by id, and passes the text between them
// to another encoder. That one never gets an empty text. Where tokens overlap, the leftmost wins, and then the longest.
func AroundAdded(added map[int]hf.Token, between Encoder) Encoder {
	match := matcher(added)
	return func(text string, first bool) (ids []int32) {
		encode := func(stretch string) {
			if stretch != "" {
				ids = append(ids, between(stretch, first)...)
			}
			first = false
		}
		done := 0
		for at := 0; at < len(text); {
			id, ok := match(text[at:])
			if !ok {
				at++
				continue
			}
			token, before := added[id], text[min(done, at):at]
			if token.LStrip {
				before = strings.TrimRightFunc(before, unicode.IsSpace)
			}
			encode(before)
			ids = append(ids, int32(id))
			at += len(token.Text)
			if done = at; token.RStrip {
				done = len(text) - len(strings.TrimLeftFunc(text[at:], unicode.IsSpace))
			}
		}
		encode(text[done:])
		return ids
	}
}

// matcher returns a function that finds the longest added token at the start of a text.
func matcher(added map[int]hf.Token) func(text string) (id int, ok bool) {
	var lengths [256][]int // by first byte, ascending
	ids := make(map[string]int, len(added))
	for _, id := range slices.Sorted(maps.Keys(added)) {
		text := added[id].Text
		if _, taken := ids[text]; taken || text == "" {
			continue
		}
		ids[text] = id
		if i, found := slices.BinarySearch(lengths[text[0]], len(text)); !found {
			lengths[text[0]] = slices.Insert(lengths[text[0]], i, len(text))
		}
	}
	return func(text string) (int, bool) {
		for _, n := range slices.Backward(lengths[text[0]]) {
			if id, ok := ids[text[:min(n, len(text))]]; ok {
				return id, true
			}
		}
		return 0, false
	}
}
