package draft

import (
	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/sdk"
)

const (
	// scopeTokens is the size of each scope's own history, so one scope's text never evicts another's. With its index
	// that takes 0.7 MB.
	scopeTokens = 32 << 10
	// separator stands before each reply in a scope's history.
	separator = -1
)

// scope is what [ModelFree] keeps of the replies in a cache scope.
type scope struct {
	history    *corpus
	acceptance modelFreeAcceptance
	style      grammar.Style
}

func newScope() *scope {
	return &scope{history: newCorpus(sdk.DraftHistory, 0), acceptance: newModelFreeAcceptance()}
}

// add appends tokens[from:] to the history, after some earlier tokens as context. The context does not reach past an
// image.
func (s *scope) add(tokens []int32, from int) {
	from = max(from, len(tokens)-scopeTokens/2)
	start := from
	for start > max(from-maxMatch, 0) && tokens[start-1] >= 0 {
		start--
	}
	had, added := len(s.history.tokens), 1+len(tokens)-start
	if had+added > scopeTokens {
		// Drop the oldest tokens, and enough of them that this is rare.
		s.history = s.history.tail(min(had, scopeTokens*3/4-added), scopeTokens)
	} else if had+added > cap(s.history.tokens) {
		s.history = s.history.tail(had, min(4*(had+added), scopeTokens))
	}
	history := append(append(s.history.tokens, separator), tokens[start:]...)
	s.history.grow(history, len(history)-(len(tokens)-from))
}
