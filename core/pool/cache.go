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

// limitCaches divides the part of the RAM budget that the models leave equally among the prompt caches that have no
// configured size. It returns once they have shrunk to fit.
func (p *Pool) limitCaches() {
	p.cacheMu.Lock()
	defer p.cacheMu.Unlock()
	var calls sync.WaitGroup
	defer calls.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	var sharing []*runner
	for _, r := range p.runners {
		if r.run != nil && r.run.cache != nil && r.phase != closing {
			sharing = append(sharing, r)
		}
	}
	spare := max(p.limits.ramBudget()-sum(p.states()).ram, 0)
	for _, r := range sharing {
		run, cache, share := r.run, r.run.cache, spare/int64(len(sharing))
		if run.cacheLimit.Or(-1) == share {
			continue
		}
		run.cacheLimit = sdk.Some(share)
		run.calls.Add(1)
		calls.Go(func() {
			defer run.calls.Done()
			ctx, cancel := context.WithTimeout(p.ctx, limitTimeout)
			defer cancel()
			if err := cache.LimitCache(ctx, share); err != nil {
				run.cacheLimit = sdk.Opt[int64]{}
				r.log.Debug("the engine has not limited its prompt cache, and will be asked again", "error", err)
			}
		})
	}
}
