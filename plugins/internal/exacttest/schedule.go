package exacttest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// schedule is one run of an engine, or two, of which the second finds what the first left on disk. A seed repeats the
// settings and the arrivals, but not how the arrivals fall between the steps.
type schedule struct {
	*workload
	seed int
	runs []engineRun
}

// engineRun is one engine from its load to its close, and the requests that it serves.
type engineRun struct {
	spec    sdk.ModelSpec
	options sdk.Values
	// batch is the most tokens in a step, and swapsOut makes the cache swap idle sequences out to RAM.
	batch    int
	swapsOut bool
	arrivals []arrival
}

type arrival struct {
	*request
	// waits says that all the earlier requests must end first.
	waits bool
	// The next request arrives once this one has lead tokens, and this one is cancelled at cancelAt, if that is not 0.
	lead, cancelAt int
}

// The kinds of schedule, which consecutive seeds cycle through.
const (
	tight = iota
	restarted
	swapped
	roomy
	kinds
)

func newSchedule(w *workload, seed int) *schedule {
	s := &schedule{workload: w, seed: seed}
	random, kind := rand.New(rand.NewPCG(uint64(s.seed), 2)), s.seed%kinds
	s.runs = []engineRun{s.newRun(random, kind)}
	if kind == restarted {
		s.runs = append(s.runs, s.newRun(random, kind))
	}
	return s
}

func (s *schedule) newRun(random *rand.Rand, kind int) engineRun {
	l := engineRun{
		spec:    sdk.ModelSpec{Context: Context, KVTokens: 2 * Context, Parallel: between(random, 2, 8)},
		options: sdk.Values{"threads": pick(random, 1, 1, 1, 2, 2, 2, 3, 5)}, batch: pick(random, 16, 17, 31, 64, 100, 256), swapsOut: kind == swapped,
	}
	if slices.ContainsFunc(s.Plugin.Options, func(f sdk.Field) bool { return f.Name == "micro_batch" }) {
		l.options["micro_batch"] = pick(random, 16, 33, 256, 256)
	}
	switch drafts := random.IntN(3); {
	case drafts == 1:
		l.spec.Draft = sdk.Draft{NGram: true, NoMTP: true}
	case drafts == 2 && s.Draft != "":
		l.spec.Draft = sdk.Draft{NoNGram: true, Source: sdk.Source{Path: s.Draft}}
	case drafts == 2:
		l.spec.Draft.NoNGram = true // The model's own head drafts, if it has one.
	default:
		l.spec.Draft = noDrafts
	}
	requests := slices.Concat(s.short, s.short)
	random.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	requests = requests[:between(random, 6, 8)]
	switch kind {
	case tight:
		l.spec.Context, l.spec.KVTokens, l.spec.Cache.RAM = tightContext, tightContext, sdk.Some(pick[int64](random, 0, 0, 64<<20))
		requests = slices.Concat(s.longReplies, requests[:5])
	case restarted:
		l.spec.Cache.Disk, l.spec.KVTokens = 1<<30, Context
	case swapped, roomy:
		requests = slices.Insert(requests, between(random, 0, 2), s.long[0])
		requests = slices.Insert(requests, between(random, 5, len(requests)), s.long[1])
	}
	for i, r := range requests {
		a := arrival{request: r, waits: random.IntN(8) == 0, lead: pick(random, 0, 0, 1, 5, 20)}
		if random.IntN(8) == 0 {
			a.cancelAt = between(random, 1, 10)
		}
		if slices.Contains(s.longReplies, r) {
			a = arrival{request: r}
		} else if kind == swapped && i > 0 && requests[i-1] == s.long[0] {
			a.waits = true
		}
		l.arrivals = append(l.arrivals, a)
	}
	return l
}

func (s *schedule) run(t *testing.T, seen *eventCounts) {
	dir := t.TempDir()
	defer os.RemoveAll(dir)
	for _, l := range s.runs {
		l.spec.Cache.Dir = dir
		replies := s.serve(t, l, seen)
		for i, a := range l.arrivals {
			where := fmt.Sprintf("seed %d, request %d, %+v, with %+v in batches of %d", s.seed, i, replies[i].Usage, l.spec, l.batch)
			requireSame(t, a, replies[i], fmt.Sprint(where, " ", l.options))
			l.count(a, replies[i], seen)
		}
	}
}

func (s *schedule) serve(t *testing.T, l engineRun, seen *eventCounts) []reply {
	native.WrapModel = func(m sched.Model) sched.Model { return newObserver(m, l, seen) }
	defer func() { native.WrapModel = nil }()
	b := s.open(t, l.spec, l.options)
	replies, errs := make([]reply, len(l.arrivals)), make([]error, len(l.arrivals))
	var all sync.WaitGroup
	for i, a := range l.arrivals {
		if a.waits {
			all.Wait()
		}
		ctx, cancel := context.WithCancel(t.Context())
		led, lead := context.WithCancel(ctx)
		all.Go(func() {
			defer cancel()
			replies[i], errs[i] = a.send(ctx, b, func(tokens int) {
				if tokens >= a.lead {
					lead()
				}
				if a.cancelAt > 0 && tokens >= a.cancelAt {
					cancel()
				}
			})
		})
		<-led.Done()
	}
	all.Wait()
	require.NoError(t, b.Close(t.Context()))
	for _, err := range errs {
		require.NoError(t, err, "seed %d", s.seed)
	}
	return replies
}

func requireSame(t *testing.T, a arrival, got reply, where string) {
	want := a.reference.lines
	if a.cancelAt > 0 {
		want = want[:min(len(got.lines), len(want))]
	}
	require.Len(t, got.lines, len(want), where)
	for i := range want {
		require.Equal(t, want[i], got.lines[i], "token %d of %s", i, where)
	}
}

func (l engineRun) count(a arrival, got reply, seen *eventCounts) {
	u := got.Usage
	accepted, rejected := modelAccepted, modelRejected
	if l.spec.Draft.NGram {
		accepted, rejected = ngramAccepted, ngramRejected
	}
	seen.add(accepted, u.Accepted)
	seen.add(rejected, u.Drafted-u.Accepted)
	seen.addIf(preemptions, u.Recomputed > 0)
	seen.addIf(cancellations, got.Finish.Reason == sdk.FinishCancelled)
	seen.addIf(liveHits, u.Tier == sdk.TierLive)
	seen.addIf(replyHits, a.earlier > 0 && u.Cached.Or(0) > a.earlier && u.Cached.Or(0) < u.Prompt-1)
	seen.addIf(ramRestores, u.Tier == sdk.TierRAM)
	seen.addIf(diskRestores, u.Tier == sdk.TierDisk)
	seen.addIf(scorings, a.scoring)
}
