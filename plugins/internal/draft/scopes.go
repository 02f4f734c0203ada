package draft

import (
	"crypto/sha256"
	"slices"
)

const maxScopes = 64

// scopeKey is the hash of a cache scope's name, which may be of any length.
type scopeKey = [sha256.Size]byte

// scopes is an LRU list of what a drafter keeps for each cache scope, the most recent first.
type scopes[T any] []inScope[T]

type inScope[T any] struct {
	key   scopeKey
	value *T
}

// find returns a scope's value and marks it as used, or returns nil for an unknown scope.
func (ss scopes[T]) find(key scopeKey) *T {
	i := slices.IndexFunc(ss, func(s inScope[T]) bool { return s.key == key })
	if i < 0 {
		return nil
	}
	s := ss[i]
	copy(ss[1:], ss[:i])
	ss[0] = s
	return s.value
}

// open is like find, but creates an unknown scope. That may evict the least recently used one.
func (ss *scopes[T]) open(key scopeKey, fresh func() *T) *T {
	value := ss.find(key)
	if value == nil {
		value = fresh()
		*ss = slices.Insert((*ss)[:min(len(*ss), maxScopes-1)], 0, inScope[T]{key, value})
	}
	return value
}
