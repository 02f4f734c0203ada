package draft

import (
	"crypto/sha256"
	"slices"
)

const mostScopes = 64

// scopeKey stands for a cache scope, whose name may be of any length.
type scopeKey = [sha256.Size]byte

// scopes holds what a drafter has learnt in each of the cache scopes that were used last, the latest first.
type scopes[T any] []inScope[T]

type inScope[T any] struct {
	key    scopeKey
	learnt *T
}

// find returns nil for a scope of which nothing is known.
func (ss scopes[T]) find(key scopeKey) *T {
	i := slices.IndexFunc(ss, func(s inScope[T]) bool { return s.key == key })
	if i < 0 {
		return nil
	}
	s := ss[i]
	copy(ss[1:], ss[:i])
	ss[0] = s
	return s.learnt
}

// open is find for a scope that is to learn. A new one may take the place of the one that has been idle longest.
func (ss *scopes[T]) open(key scopeKey, fresh func() *T) *T {
	learnt := ss.find(key)
	if learnt == nil {
		learnt = fresh()
		*ss = slices.Insert((*ss)[:min(len(*ss), mostScopes-1)], 0, inScope[T]{key, learnt})
	}
	return learnt
}
