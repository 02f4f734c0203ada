package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// run is one server's pass through one workload.
type run struct {
	elapsed time.Duration
	replies []reply
	// pause is the longest that a stream waited for text, in long-prompt.
	pause time.Duration
	// emptyRate and idleRate are a stream's tokens/s before and after the cache was filled, in idle-chats.
	emptyRate, idleRate float64
}

// runner takes the servers through the workloads.
type runner struct {
	targets []target
	rounds  int
	// dropBelow is the share of the best other server's speed that a server needs to stay for the next round.
	dropBelow float64
	progress  io.Writer
	// serial tags the next prompt for servers that stay up.
	serial int
}

func newRunner(targets []target, rounds int, dropBelow float64, progress io.Writer) *runner {
	// A random start keeps clear of what an earlier command left in the caches.
	return &runner{targets: targets, rounds: rounds, dropBelow: dropBelow, progress: progress, serial: rand.IntN(1e6)}
}

// compare runs a workload on each server in each round. The order rotates, so that a machine
// that warms up or gets busy treats all alike. There is a comparison for each of the workload's metrics.
func (s *runner) compare(ctx context.Context, w workload) ([]comparison, error) {
	runs := make([][]run, len(s.targets))
	var requests []request
	for round := range s.rounds {
		if round == 0 || !w.primed {
			requests = s.requests(w)
		}
		left, salt := s.remainingServers(w, runs), fmt.Sprintf("bench-%x", rand.Uint64())
		for n := range left {
			i := left[(round+n)%len(left)]
			t := s.targets[i]
			if t.start == "" {
				t.salt = salt
			}
			label := fmt.Sprintf("%s, run %d of %d, %s", w.name, round+1, s.rounds, t.name)
			r, err := t.runOnce(ctx, w, requests)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", label, err)
			}
			for _, m := range w.metrics() {
				fmt.Fprintf(s.progress, "%s: %.2f %s\n", label, r.value(m), m)
			}
			runs[i] = append(runs[i], r)
		}
	}
	var comparisons []comparison
	for _, m := range w.metrics() {
		comparisons = append(comparisons, summarize(w.name, m, s.targets, runs))
	}
	return comparisons, nil
}

// remainingServers lists the first server, and each other one whose best run reaches dropBelow of the best median in
// some metric.
func (s *runner) remainingServers(w workload, runs [][]run) []int {
	left := []int{0}
	for i := 1; i < len(runs); i++ {
		if len(runs[i]) == 0 || slices.ContainsFunc(w.metrics(), func(m metric) bool {
			best := slices.Max(speeds(m, runs[i]))
			return !slices.ContainsFunc(runs[1:], func(other []run) bool { return best < s.dropBelow*median(speeds(m, other)) })
		}) {
			left = append(left, i)
		}
	}
	return left
}

func speeds(m metric, runs []run) (values []float64) {
	for _, r := range runs {
		values = append(values, m.speed(r.value(m)))
	}
	return values
}

// runOnce makes one run.
func (t target) runOnce(ctx context.Context, w workload, requests []request) (r run, err error) {
	if t.start != "" {
		if t.dir, err = os.MkdirTemp("", "tacho-bench-"); err != nil {
			return run{}, err
		}
		defer os.RemoveAll(t.dir)
	}
	if w.script != nil {
		return w.script(t, ctx, requests)
	}
	err = t.withServer(ctx, func() (err error) {
		if w.primed {
			if err := t.prime(ctx, requests); err != nil {
				return err
			}
		}
		r, err = t.load(ctx, requests)
		if err == nil && slices.Contains(w.metrics(), decodePerSecond) && r.replies[0].decode == 0 {
			return errOnePiece
		}
		return err
	})
	return r, err
}

// requests returns one round's prompts. Fresh servers get the same ones every time.
func (s *runner) requests(w workload) []request {
	if s.targets[0].start != "" {
		return w.tagged(0)
	}
	requests := w.tagged(s.serial)
	s.serial += len(requests)
	return requests
}

// prime leaves the prompts in the server's cache.
func (t target) prime(ctx context.Context, requests []request) error {
	for _, r := range requests {
		r.maxTokens = 1
		if _, err := t.complete(ctx, r); err != nil {
			return fmt.Errorf("priming the cache: %w", err)
		}
	}
	return nil
}

// load begins each conversation at its time, and stops at the first failure.
func (t target) load(ctx context.Context, requests []request) (run, error) {
	replies := make([][]reply, len(requests))
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i, r := range requests {
		group.Go(func() (err error) {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(r.at - time.Since(start)):
			}
			if replies[i], err = t.converse(ctx, r); err != nil {
				return fmt.Errorf("request %d: %w", i+1, err)
			}
			return nil
		})
	}
	err := group.Wait()
	return run{elapsed: time.Since(start), replies: slices.Concat(replies...)}, err
}

// converse sends a request, and then each of its later ones when the one before has been answered.
func (t target) converse(ctx context.Context, first request) ([]reply, error) {
	var replies []reply
	history := first.history
	for _, r := range append([]request{first}, first.later...) {
		if !r.aside {
			r.history = history
		}
		got, err := t.complete(ctx, r)
		if err != nil {
			return nil, err
		}
		if replies = append(replies, got); !r.aside {
			history = r.answered(got)
		}
	}
	return replies, nil
}
