package draft

import (
	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/sdk"
)

const (
	// Each scope has room of its own, so no amount of another's text takes any. With its index a scope has 0.7 MB.
	scopeTokens = 32 << 10
	// separator stands before each reply in a scope's history.
	separator = -1
)

// scope is all that is kept of the replies in a cache scope.
type scope struct {
	history *corpus
	odds    freeOdds
	style   grammar.Style
}

func newScope() *scope { return &scope{history: newCorpus(sdk.DraftHistory, 0), odds: newFreeOdds()} }

// add keeps the tokens from that one on, with some before them as their context. An image ends the context.
func (s *scope) add(tokens []int32, from int) {
	from = max(from, len(tokens)-scopeTokens/2)
	start := from
	for start > max(from-longestMatch, 0) && tokens[start-1] >= 0 {
		start--
	}
	had, added := len(s.history.tokens), 1+len(tokens)-start
	if had+added > scopeTokens {
		// The oldest go, enough to make this rare.
		s.history = s.history.tail(min(had, scopeTokens*3/4-added), scopeTokens)
	} else if had+added > cap(s.history.tokens) {
		s.history = s.history.tail(had, min(4*(had+added), scopeTokens))
	}
	history := append(append(s.history.tokens, separator), tokens[start:]...)
	s.history.grow(history, len(history)-(len(tokens)-from))
}
