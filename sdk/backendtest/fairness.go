package backendtest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tacho/tacho/sdk"
)

// maxFlooded is the most slots for which filling the queue is still quick.
const maxFlooded = 16

// checkFairShare judges by the order in which replies begin, and not by how soon.
func (s *session) checkFairShare(ctx context.Context) error {
	slots := s.info.Parallel
	switch {
	case !s.info.Abilities.FairShare:
		return notDeclared
	case slots == 0 || slots > maxFlooded:
		return skip(fmt.Sprintf("filling the queue needs an Info.Parallel of 1 to %d", maxFlooded))
	}
	const attempts = 3
	var before, after int
	for range attempts {
		var err error
		switch before, after, err = s.joinFlood(ctx, 4*slots+8); {
		case is(err, sdk.Overloaded):
			return skip("the engine refuses requests rather than queue them")
		case err != nil:
			return err
		// Requests that got their slots together may begin in any order.
		case after > slots:
			return nil
		case before < 2*slots+4:
			return skip("the queue emptied before a second tenant could join it")
		}
	}
	return fmt.Errorf("a second tenant waited for %d of the %d requests that another had queued. Let it in first, or unset FairShare and Tacho will",
		before-after, before)
}

// joinFlood sends size requests for one tenant and, once one of them has ended, one for a second tenant. It returns how
// many of the first tenant's were still waiting when the second's was sent, and when it began. before is 0 if the
// second's may have been delayed on its way to the engine.
func (s *session) joinFlood(ctx context.Context, size int) (before, after int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var (
		flood   sync.WaitGroup
		waiting atomic.Int32
		ended   = make(chan struct{}, size)
	)
	defer flood.Wait()
	defer cancel(nil)
	ask := func(tenant string, tokens int, begin func()) (*reply, error) {
		request := s.longRequest(openings[0], tokens)
		request.Tenant, begin = tenant, sync.OnceFunc(begin)
		defer begin()
		return observe(ctx, func(ctx context.Context, request *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
			return s.backend.Generate(ctx, request, func(e sdk.Event) error {
				if _, ok := e.(sdk.Delta); ok {
					begin()
				}
				return emit(e)
			})
		}, request)
	}
	waiting.Store(int32(size))
	for range size {
		flood.Go(func() {
			if _, err := ask("first", 16, func() { waiting.Add(-1) }); err != nil {
				cancel(err)
			}
			ended <- struct{}{}
		})
	}
	<-ended
	before = int(waiting.Load())
	r, err := ask("second", 1, func() { after = int(waiting.Load()) })
	if ctx.Err() != nil {
		return 0, 0, context.Cause(ctx)
	} else if err != nil {
		return 0, 0, err
	}
	s.record(r)
	if queue, told := r.Timings.Queue.Get(); told && queue+r.Timings.Prefill.Or(0) < r.took/2 {
		before = 0
	}
	return before, after, nil
}
