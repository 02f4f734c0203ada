package pool

import (
	"context"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

// limitTimeout bounds the wait for an engine to shrink its cache, which it does between two steps. It is short,
// so that an engine which hangs holds up no load.
const limitTimeout = 3 * time.Second

// limitCaches shares the RAM that the models leave of the budget equally among the prompt caches that have no size
// of their own. It returns once they have shrunk to fit.
func (p *Pool) limitCaches() {
	p.limiting.Lock()
	defer p.limiting.Unlock()
	var calls sync.WaitGroup
	defer calls.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	var sharing []*runner
	for _, r := range p.runners {
		if r.life != nil && r.life.cache != nil && r.phase != closing {
			sharing = append(sharing, r)
		}
	}
	spare := max(p.limits.ramBudget()-sum(p.seats()).ram, 0)
	for _, r := range sharing {
		l, cache, share := r.life, r.life.cache, spare/int64(len(sharing))
		if l.cacheLimit.Or(-1) == share {
			continue
		}
		l.cacheLimit = sdk.Some(share)
		l.calls.Add(1)
		calls.Go(func() {
			defer l.calls.Done()
			ctx, cancel := context.WithTimeout(p.ctx, limitTimeout)
			defer cancel()
			if err := cache.LimitCache(ctx, share); err != nil {
				l.cacheLimit = sdk.Opt[int64]{}
				r.log.Debug("the engine has not limited its prompt cache, and will be asked again", "error", err)
			}
		})
	}
}
