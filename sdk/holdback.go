package sdk

import (
	"bytes"

	"github.com/tacho/tacho/sdk/internal/wire"
)

// holdback matches stop strings, and withholds the tokens that may turn out to begin one.
type holdback struct {
	stops  [][]byte
	text   []byte
	tokens []Token
}

func newHoldback(stops []string) holdback {
	return holdback{stops: wire.Map(stops, func(s string) []byte { return []byte(s) })}
}

func (h *holdback) hold(token Token, spelling []byte) {
	token.Len = len(spelling)
	h.text, h.tokens = append(h.text, spelling...), append(h.tokens, token)
}

// add takes a token. If that completes a stop string, what is held is cut where the earliest one begins.
func (h *holdback) add(token Token, spelling []byte) (stop string, matched bool) {
	h.hold(token, spelling)
	cut := len(h.text)
	for _, s := range h.stops {
		if at := bytes.Index(h.text, s); at >= 0 && at < cut {
			cut, stop, matched = at, string(s), true
		}
	}
	if matched {
		n, size := h.tokensWithin(cut)
		if size < cut {
			h.tokens[n].Len = cut - size
			n++
		}
		h.text, h.tokens = h.text[:cut], h.tokens[:n]
	}
	return stop, matched
}

// release gives up the tokens that no stop string can reach, or all of them at the end of a reply.
func (h *holdback) release(all bool) ([]byte, []Token) {
	safe := len(h.text)
	if !all {
		safe = h.firstPossibleStop()
	}
	n, size := h.tokensWithin(safe)
	text, tokens := h.text[:size:size], h.tokens[:n:n]
	h.text, h.tokens = h.text[size:], h.tokens[n:]
	return text, tokens
}

func (h *holdback) firstPossibleStop() int {
	for at := range h.text {
		for _, s := range h.stops {
			if bytes.HasPrefix(s, h.text[at:]) {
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
