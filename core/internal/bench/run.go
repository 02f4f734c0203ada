package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// run is one server's pass through one workload.
type run struct {
	elapsed time.Duration
	replies []reply
}

// runner takes the servers through the workloads.
type runner struct {
	targets  []target
	rounds   int
	progress io.Writer
	// serial tags the next prompt for servers that stay up.
	serial int
}

func newRunner(targets []target, rounds int, progress io.Writer) *runner {
	// A random start keeps clear of what an earlier command left in the caches.
	return &runner{targets: targets, rounds: rounds, progress: progress, serial: rand.IntN(1e6)}
}

// compare runs a workload on each server in each round. The order rotates, so that a machine
// that warms up or gets busy treats all alike.
func (s *runner) compare(ctx context.Context, w workload) (comparison, error) {
	runs := make([][]run, len(s.targets))
	var requests []request
	for round := range s.rounds {
		if round == 0 || !w.primed {
			requests = s.requests(w)
		}
		for turn := range s.targets {
			i := (round + turn) % len(s.targets)
			t := s.targets[i]
			label := fmt.Sprintf("%s, run %d of %d, %s", w.name, round+1, s.rounds, t.name)
			var r run
			err := t.withServer(ctx, func() (err error) {
				if w.primed && (round == 0 || t.start != "") {
					if err := t.prime(ctx, requests); err != nil {
						return err
					}
				}
				r, err = t.load(ctx, requests)
				return err
			})
			if err != nil {
				return comparison{}, fmt.Errorf("%s: %w", label, err)
			}
			fmt.Fprintf(s.progress, "%s: %.2f %s\n", label, r.value(w.metric), w.metric)
			runs[i] = append(runs[i], r)
		}
	}
	return summarize(w, s.targets, runs), nil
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

// load sends each request at its time, and stops at the first failure.
func (t target) load(ctx context.Context, requests []request) (run, error) {
	replies := make([]reply, len(requests))
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i, r := range requests {
		group.Go(func() (err error) {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(r.at - time.Since(start)):
			}
			if replies[i], err = t.complete(ctx, r); err != nil {
				return fmt.Errorf("request %d: %w", i+1, err)
			}
			return nil
		})
	}
	err := group.Wait()
	return run{elapsed: time.Since(start), replies: replies}, err
}
