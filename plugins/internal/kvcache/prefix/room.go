package prefix

import (
	"cmp"
	"slices"
	"time"
)

// shelter is how long after its last use a long snapshot is safe from short ones.
const shelter = 24 * time.Hour

// Dwarfs reports that one size is so much the larger that the other should not displace it.
func Dwarfs(size, other int64) bool { return size > 4*other }

// claim is what competes for a budget.
type claim struct {
	bytes int64
	used  time.Time
	// tokens is known only in RAM, where all are of one model.
	tokens int
}

func (c claim) dwarfs(other claim) bool {
	return Dwarfs(cmp.Or(int64(c.tokens), c.bytes), cmp.Or(int64(other.tokens), other.bytes))
}

// tenant is a claim that holds its room.
type tenant[T any] struct {
	claim
	what T
	// superseded says that the newcomer makes it useless.
	superseded bool
}

// displaced chooses who leaves so that a newcomer fits: the superseded, and then the least recently used.
// If it does not fit, nobody leaves. With no newcomer it only enforces the budget.
func displaced[T any](tenants []tenant[T], newcomer claim, budget int64) (leaving []T, fits bool) {
	excess := newcomer.bytes - budget
	for _, t := range tenants {
		excess += t.bytes
	}
	slices.SortStableFunc(tenants, func(a, b tenant[T]) int {
		switch {
		case a.superseded == b.superseded:
			return a.used.Compare(b.used)
		case a.superseded:
			return -1
		}
		return 1
	})
	for _, t := range tenants {
		age := newcomer.used.Sub(t.used)
		stays := age < 0 && !newcomer.dwarfs(t.claim) || age < shelter && t.dwarfs(newcomer)
		if excess > 0 && (t.superseded || !stays || newcomer.bytes == 0) {
			leaving, excess = append(leaving, t.what), excess-t.bytes
		}
	}
	if excess > 0 {
		return nil, false
	}
	return leaving, true
}
