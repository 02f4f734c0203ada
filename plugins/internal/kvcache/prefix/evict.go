package prefix

import (
	"cmp"
	"slices"
	"time"
)

// gracePeriod is how long after its last use a long snapshot is protected from eviction by short ones.
const gracePeriod = 24 * time.Hour

// MuchLarger reports whether size is so much larger than other that other should not evict it.
func MuchLarger(size, other int64) bool { return size > 4*other }

// footprint is what eviction goes by: a snapshot's size and its last use.
type footprint struct {
	bytes int64
	used  time.Time
	// tokens is known only in RAM, where all snapshots are of one model.
	tokens int
}

func (c footprint) muchLarger(other footprint) bool {
	return MuchLarger(cmp.Or(int64(c.tokens), c.bytes), cmp.Or(int64(other.tokens), other.bytes))
}

// resident is a snapshot that a tier holds.
type resident[T any] struct {
	footprint
	item T
	// superseded says that the incoming snapshot makes this one useless.
	superseded bool
}

// chooseEvictions picks what to evict so that an incoming snapshot fits: first the superseded, and then the least
// recently used. It evicts nothing if the snapshot would still not fit. With a zero incoming it only enforces the
// budget.
func chooseEvictions[T any](residents []resident[T], incoming footprint, budget int64) (evicted []T, fits bool) {
	excess := incoming.bytes - budget
	for _, t := range residents {
		excess += t.bytes
	}
	slices.SortStableFunc(residents, func(a, b resident[T]) int {
		switch {
		case a.superseded == b.superseded:
			return a.used.Compare(b.used)
		case a.superseded:
			return -1
		}
		return 1
	})
	for _, t := range residents {
		age := incoming.used.Sub(t.used)
		stays := age < 0 && !incoming.muchLarger(t.footprint) || age < gracePeriod && t.muchLarger(incoming)
		if excess > 0 && (t.superseded || !stays || incoming.bytes == 0) {
			evicted, excess = append(evicted, t.item), excess-t.bytes
		}
	}
	if excess > 0 {
		return nil, false
	}
	return evicted, true
}
