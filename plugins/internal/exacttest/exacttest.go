// Package exacttest runs seeded random schedules through a native engine. Each reply must have the same bits as that
// of the same request alone on a fresh engine.
package exacttest

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var (
	schedules = flag.Int("exact.schedules", defaultSchedules, "how many random schedules each model gets")
	firstSeed = flag.Int("exact.seed", 0, "the seed of the first model's first one")
)

// Context is the most tokens that a request has.
const Context = 1536

// Subject is a model on an engine. Token ids from 3 to 127 must be ordinary ones.
type Subject struct {
	Name   string
	Plugin sdk.Plugin
	Model  string
	// Draft is a draft model for it, if it is to have one.
	Draft string
	// Options are added to those that the schedules choose. A kv_type holds for all of them.
	Options sdk.Values
}

// schedulesPerWorkload lets several schedules share the replies that they are held to, each of which takes a load.
// Workloads have a 16-bit cache and an 8-bit one in turn.
const schedulesPerWorkload = 5 * kinds

// Prove runs schedules on each subject, and requires that every kind of event happened in them. Costs that the scheduler
// measures decide some of those, so it goes on for a while if one has yet to happen.
func Prove(t *testing.T, subjects ...Subject) {
	const patience = 100
	seen, ran := &tally{counts: map[event]int{}}, 0
	for i, s := range subjects {
		t.Run(s.Name, func(t *testing.T) {
			// An odd number of workloads lies between two subjects, so that they begin with different caches.
			r := runner{Subject: s, seed: *firstSeed + i*1001*schedulesPerWorkload}
			for n := 0; n < *schedules || i == len(subjects)-1 && len(seen.missing()) > 0 && n < *schedules+patience; n++ {
				r.next(t, seen)
				ran++
			}
		})
	}
	t.Logf("%d schedules: %s", ran, seen)
	require.Empty(t, seen.missing(), "these never happened")
}

// Try runs one schedule of each kind, for a model in which not every event can happen.
func Try(t *testing.T, s Subject) {
	seen, r := &tally{counts: map[event]int{}}, runner{Subject: s, seed: *firstSeed}
	for range kinds {
		r.next(t, seen)
	}
	require.NotContains(t, seen.missing(), chunks)
	require.NotContains(t, seen.missing(), neighbours)
}

type runner struct {
	Subject
	seed     int
	workload *workload
}

func (r *runner) next(t *testing.T, seen *tally) {
	if r.workload == nil || r.seed%schedulesPerWorkload == 0 {
		r.workload = newWorkload(t, r.Subject, r.seed/schedulesPerWorkload)
	}
	newSchedule(r.workload, r.seed).run(t, seen)
	r.seed++
}
