package server

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// divideStops says which stop strings the upstream matches, and which Tacho does. An upstream would match one inside a
// tool call. Also, llama-server holds back text that may begin one, and never sends it if the reply then reaches its
// limit. A chat's markers, such as </think>, stay with the upstream, which removes them from the stream.
func (k *kind) divideStops(r *sdk.Request) (theirs, ours []string) {
	calls := r.Chat != nil && len(r.Chat.Tools) > 0 && r.Chat.ToolChoice.Mode != sdk.ToolsNone
	switch {
	case k == tacho:
		return r.Stop, nil
	case calls && slices.ContainsFunc(r.Chat.Tools, func(t sdk.Tool) bool { return t.Strict }):
		return nil, r.Stop
	// A reply that Tacho ends has no counts, unless the upstream counts as it goes.
	case k != llama && (!calls || !k.continuousUsage || r.Active["include_stop_str_in_output"] != ""):
		return r.Stop, nil
	}
	for _, stop := range r.Stop {
		if r.Chat != nil && strings.ContainsAny(stop, "<[") && strings.ContainsAny(stop, ">]") {
			theirs = append(theirs, stop)
		} else {
			ours = append(ours, stop)
		}
	}
	return theirs, ours
}

// stopper matches stop strings in reasoning and text, and holds back the deltas that may turn out to begin one.
type stopper struct {
	stops []string
	held  []sdk.Delta
	// text is that of the held deltas.
	text string
}

func size(d sdk.Delta) int { return len(d.Reasoning) + len(d.Bytes) }

// add returns the deltas that are safe to send and, if the reply ends with them, the string that matched.
func (s *stopper) add(d sdk.Delta) (safe []sdk.Delta, matched string) {
	s.held, s.text = append(s.held, d), s.text+d.Reasoning+string(d.Bytes)
	at := len(s.text)
	for _, stop := range s.stops {
		if i := strings.Index(s.text, stop); i >= 0 && i < at {
			at, matched = i, stop
		}
	}
	switch {
	case matched != "":
		safe = s.release(at)
		safe = append(safe, cut(s.held[0], at-sizes(safe)))
		s.held, s.text = nil, ""
		return safe, matched
	case len(d.Calls) > 0:
		return s.flush(), ""
	}
	for at = range len(s.text) + 1 {
		if slices.ContainsFunc(s.stops, func(stop string) bool { return strings.HasPrefix(stop, s.text[at:]) }) {
			break
		}
	}
	return s.release(at), ""
}

func (s *stopper) flush() []sdk.Delta { return s.release(len(s.text)) }

// release returns the deltas that end by that offset.
func (s *stopper) release(offset int) (safe []sdk.Delta) {
	for len(s.held) > 0 && size(s.held[0]) <= offset {
		n := size(s.held[0])
		safe, s.held, s.text, offset = append(safe, s.held[0]), s.held[1:], s.text[n:], offset-n
	}
	return safe
}

func sizes(deltas []sdk.Delta) (total int) {
	for _, d := range deltas {
		total += size(d)
	}
	return total
}

// cut keeps a delta's first n bytes, with their tokens.
func cut(d sdk.Delta, n int) sdk.Delta {
	short := sdk.Delta{Reasoning: d.Reasoning[:min(n, len(d.Reasoning))]}
	n -= len(short.Reasoning)
	short.Bytes = d.Bytes[:n]
	for _, token := range d.Tokens {
		if n == 0 {
			break
		}
		token.Len = min(token.Len, n)
		short.Tokens, n = append(short.Tokens, token), n-token.Len
	}
	return short
}
