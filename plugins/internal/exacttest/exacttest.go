// Package exacttest checks that a native engine's replies are bit-exact. It runs seeded random schedules of requests,
// with batching, chunked prefill, drafts, preemption and every cache tier. Each reply must have the same bits as that
// of the same request alone on a fresh engine. Start at [Check].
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
	// Options are added to those that the schedules choose. A kv_type here applies to every schedule.
	Options sdk.Values
}

// schedulesPerWorkload is how many schedules share a workload, since each of its reference replies takes a load of the
// model. Workloads alternate between a 16-bit and an 8-bit KV cache.
const schedulesPerWorkload = 5 * kinds

// Check runs schedules on each subject, and requires that every kind of event happened in them. Some events depend on
// the costs that the scheduler measures, so it runs extra schedules while one has yet to happen.
func Check(t *testing.T, subjects ...Subject) {
	const maxExtra = 100
	seen, ran := &eventCounts{counts: map[event]int{}}, 0
	for i, s := range subjects {
		t.Run(s.Name, func(t *testing.T) {
			// An odd number of workloads lies between two subjects, so that they begin with different caches.
			r := runner{Subject: s, seed: *firstSeed + i*1001*schedulesPerWorkload}
			for n := 0; n < *schedules || i == len(subjects)-1 && len(seen.missing()) > 0 && n < *schedules+maxExtra; n++ {
				r.next(t, seen)
				ran++
			}
		})
	}
	t.Logf("%d schedules: %s", ran, seen)
	require.Empty(t, seen.missing(), "these never happened")
}

// CheckBriefly runs one schedule of each kind, for a model in which not every event can happen.
func CheckBriefly(t *testing.T, s Subject) {
	seen, r := &eventCounts{counts: map[event]int{}}, runner{Subject: s, seed: *firstSeed}
	for range kinds {
		r.next(t, seen)
	}
	require.NotContains(t, seen.missing(), chunks)
	require.NotContains(t, seen.missing(), batches)
}

type runner struct {
	Subject
	seed     int
	workload *workload
}

func (r *runner) next(t *testing.T, seen *eventCounts) {
	if r.workload == nil || r.seed%schedulesPerWorkload == 0 {
		r.workload = newWorkload(t, r.Subject, r.seed/schedulesPerWorkload)
	}
	newSchedule(r.workload, r.seed).run(t, seen)
	r.seed++
}
