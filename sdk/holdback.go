package sdk

import (
	"bytes"
	"slices"

	"github.com/tacho/tacho/sdk/internal/wire"
)

// holdback matches stop strings, and withholds the tokens that may turn out to begin one.
type holdback struct {
	stops  [][]byte
	text   []byte
	tokens []Token
	// places has one for each byte of text.
	places []Place
}

func newHoldback(stops []string) holdback {
	return holdback{stops: wire.Map(stops, func(s string) []byte { return []byte(s) })}
}

func (h *holdback) hold(token Token, spelling []byte) {
	token.Len = len(spelling)
	h.text, h.tokens = append(h.text, spelling...), append(h.tokens, token)
	h.places = append(h.places, make([]Place, len(spelling))...)
}

// place sets the places of the reply's last bytes, some of which may have been released.
func (h *holdback) place(last []Place) {
	n := min(len(last), len(h.places))
	copy(h.places[len(h.places)-n:], last[len(last)-n:])
}

// match cuts what is held where the earliest stop string begins. At the end of a reply, nothing is undecided any more.
func (h *holdback) match(ended bool) (stop string, matched bool) {
	spared := func(p Place) bool { return p == Inside || p == Undecided && !ended }
	cut := len(h.text)
	for _, s := range h.stops {
		for at := 0; at < cut; at++ {
			skip := bytes.Index(h.text[at:], s)
			if at += skip; skip < 0 || at >= cut {
				break
			} else if !slices.ContainsFunc(h.places[at:at+len(s)], spared) {
				cut, stop, matched = at, string(s), true
			}
		}
	}
	if matched {
		n, size := h.tokensWithin(cut)
		if size < cut {
			h.tokens[n].Len = cut - size
			n++
		}
		h.text, h.places, h.tokens = h.text[:cut], h.places[:cut], h.tokens[:n]
	}
	return stop, matched
}

// release returns the tokens that cannot be part of a stop string, or all of them at the end of a reply.
func (h *holdback) release(all bool) ([]byte, []Token) {
	safe := len(h.text)
	if !all {
		safe = h.firstPossibleStop()
	}
	n, size := h.tokensWithin(safe)
	text, tokens := h.text[:size:size], h.tokens[:n:n]
	h.text, h.places, h.tokens = h.text[size:], h.places[size:], h.tokens[n:]
	return text, tokens
}

func (h *holdback) firstPossibleStop() int {
	for at := range h.text {
		for _, s := range h.stops {
			n := min(len(s), len(h.text)-at)
			if bytes.Equal(s[:n], h.text[at:at+n]) && !slices.Contains(h.places[at:at+n], Inside) {
				return at
			}
		}
	}
	return len(h.text)
}

// tokensWithin counts the leading tokens that end by the offset, and their bytes.
func (h *holdback) tokensWithin(offset int) (n, size int) {
	for n < len(h.tokens) && size+h.tokens[n].Len <= offset {
		size += h.tokens[n].Len
		n++
	}
	return n, size
}
