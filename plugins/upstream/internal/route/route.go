// Package route chooses the replica that is likeliest to have a request's prompt in its cache. Start at [Router.Pick].
package route

import (
	"cmp"
	"slices"
	"sync"
)

const (
	// A replica takes no more requests while it has over loadFactor times the mean, plus loadSlack.
	loadFactor = 1.25
	loadSlack  = 2
	// At least generation prefixes are kept. At twice that number, the older half is dropped.
	generation = 1 << 17
)

// Router is safe for concurrent use.
type Router struct {
	mu       sync.Mutex
	replicas []replica
	picks    int
	recent   map[uint64]entry
	older    map[uint64]entry
}

type replica struct{ inFlight, lastPick int }

type entry struct {
	// replica is the latest to have been sent the prefix.
	replica int
	// beyond counts the bytes that requests have had after this prefix, over all their branches.
	beyond int
}

// New returns a router over that many replicas.
func New(replicas int) *Router {
	return &Router{replicas: make([]replica, replicas), recent: map[uint64]entry{}}
}

// Pick chooses among the candidates, and counts a request there until Done.
func (r *Router) Pick(prefixes []Prefix, candidates []int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	var known []entry
	for _, p := range prefixes {
		e, ok := r.recent[p.hash]
		if !ok {
			if e, ok = r.older[p.hash]; !ok {
				break
			}
		}
		known = append(known, e)
	}
	chosen, ok := r.holder(prefixes, known, candidates)
	if !ok {
		chosen = r.leastRecent(candidates, func(a, b replica) int { return a.inFlight - b.inFlight })
	}
	r.record(prefixes, known, chosen)
	r.replicas[chosen].inFlight++
	return chosen
}

// Rotate is Pick with no regard to prompts or load.
func (r *Router) Rotate(candidates []int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	chosen := r.leastRecent(candidates, func(_, _ replica) int { return 0 })
	r.replicas[chosen].inFlight++
	return chosen
}

// Done ends a request.
func (r *Router) Done(replica int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replicas[replica].inFlight--
}

// holder finds the replica with the longest known prefix that is worth following.
func (r *Router) holder(prefixes []Prefix, known []entry, candidates []int) (int, bool) {
	total := 0
	for _, c := range candidates {
		total += r.replicas[c].inFlight
	}
	limit := loadFactor*float64(total)/float64(len(candidates)) + loadSlack
	for i, e := range slices.Backward(known) {
		// A prefix that is shorter than its continuations is a common opening, such as a system prompt. Routing by it
		// would send every chat to one replica, and it costs less to let each replica compute it once.
		if e.beyond > prefixes[i].size {
			break
		}
		if slices.Contains(candidates, e.replica) && float64(r.replicas[e.replica].inFlight) <= limit {
			return e.replica, true
		}
	}
	return 0, false
}

// leastRecent chooses the first candidate in that order, and among equals the one that was picked longest ago.
func (r *Router) leastRecent(candidates []int, order func(a, b replica) int) int {
	chosen := slices.MinFunc(candidates, func(i, j int) int {
		a, b := r.replicas[i], r.replicas[j]
		return cmp.Or(order(a, b), a.lastPick-b.lastPick)
	})
	r.picks++
	r.replicas[chosen].lastPick = r.picks
	return chosen
}

func (r *Router) record(prefixes []Prefix, known []entry, chosen int) {
	if len(r.recent) >= generation {
		r.older, r.recent = r.recent, map[uint64]entry{}
	}
	for i, p := range prefixes {
		whole := prefixes[len(prefixes)-1].size
		beyond := whole - p.size
		if i < len(known) {
			beyond = known[i].beyond + whole - prefixes[len(known)-1].size
		}
		r.recent[p.hash] = entry{chosen, beyond}
	}
}
