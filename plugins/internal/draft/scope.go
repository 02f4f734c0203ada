package draft

import (
	"crypto/sha256"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/sdk"
)

const (
	// Each scope has room of its own, so no amount of another's text takes any. With its index a scope has 0.7 MB.
	mostScopes, scopeTokens = 64, 32 << 10
	// separator stands before each reply in a scope's history.
	separator = -1
)

// scope is all that is kept of the replies in a cache scope.
type scope struct {
	key     [sha256.Size]byte
	history *corpus
	odds    freeOdds
	style   grammar.Style
}

// scopes holds those that were used last, the latest first.
type scopes []*scope

// find returns nil for a scope that has no earlier replies.
func (ss scopes) find(key [sha256.Size]byte) *scope {
	i := slices.IndexFunc(ss, func(s *scope) bool { return s.key == key })
	if i < 0 {
		return nil
	}
	s := ss[i]
	copy(ss[1:], ss[:i])
	ss[0] = s
	return s
}

// open is find for a scope that is to gain a reply. A new one may take the place of the one that has been idle longest.
func (ss *scopes) open(key [sha256.Size]byte) *scope {
	s := ss.find(key)
	if s == nil {
		s = &scope{key: key, history: newCorpus(sdk.DraftHistory, 0), odds: newFreeOdds()}
		*ss = slices.Insert((*ss)[:min(len(*ss), mostScopes-1)], 0, s)
	}
	return s
}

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
