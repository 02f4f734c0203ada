package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// union returns the state that allows all that any of the parts does. Unions are flat, and have each member once.
func (ss *states) union(parts []*state) *state {
	if len(parts) == 1 {
		return parts[0]
	}
	var members []*state
	ss.round++
	for i, part := range parts {
		inner := part.members
		if inner == nil {
			inner = parts[i : i+1]
		}
		ss.fuel -= 1 + len(inner)/8
		for _, member := range inner {
			if member.seen != ss.round {
				member.seen, members = ss.round, append(members, member)
			}
		}
	}
	ss.fuel -= len(members) / 2
	switch members = ss.pruned(members); len(members) {
	case 0:
		return ss.dead
	case 1:
		return members[0]
	}
	s, ok := ss.unions[string(ss.unionKey(members))]
	if !ok {
		s = ss.add(state{members: members})
		for _, member := range members {
			s.first.Merge(&member.first)
			s.complete = s.complete || member.complete
		}
		ss.unions[string(ss.key)] = s
	}
	return s
}

func (ss *states) unionKey(members []*state) []byte {
	ss.key = ss.key[:0]
	for _, member := range members {
		ss.key = binary.AppendUvarint(ss.key, uint64(member.id))
	}
	return ss.key
}

// pruned sorts members, and drops those that another covers. A grammar such as (word " "?){1,300} can split
// a text in many ways, and only those with the most room left need following.
func (ss *states) pruned(members []*state) []*state {
	slices.SortFunc(members, func(a, b *state) int {
		if a.shape != b.shape {
			return cmp.Compare(a.shape, b.shape)
		}
		return cmp.Or(a.used-b.used, a.id-b.id)
	})
	kept := members[:0]
	for _, member := range members {
		if len(kept) == 0 || !ss.covers(kept[len(kept)-1], member) {
			kept = append(kept, member)
		}
	}
	return kept
}

// covers reports whether every text of b is certainly also a text of a.
func (ss *states) covers(a, b *state) bool {
	for ; a != b; a, b = a.rest, b.rest {
		if a.shape != b.shape || a.expr == nil || a.expr != b.expr || a.taken != b.taken || a.count > b.count || a.count < b.count && !a.onlyLimited() {
			return false
		}
		ss.fuel--
	}
	return true
}
