package sched

import (
	"context"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

// LimitCache implements [sdk.CacheLimiter]. It waits for the end of a step only if there is something to free,
// and frees that even if the caller has stopped waiting.
func (s *Scheduler) LimitCache(_ context.Context, ram int64) error {
	if s.tiers.store.Limit(ram); prefix.Allocated() <= ram {
		return nil
	}
	trimmed := make(chan struct{})
	select {
	case s.trims <- trimmed:
		<-trimmed
	case <-s.closed:
	}
	return nil
}

func (s *Scheduler) trim(done chan<- struct{}) {
	s.tiers.store.Trim()
	close(done)
}
