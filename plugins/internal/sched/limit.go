package sched

import "context"

// LimitCache implements [sdk.CacheLimiter]. It waits for the end of a step only if there is something to free,
// and frees that even if the caller has stopped waiting.
func (s *Scheduler) LimitCache(_ context.Context, ram int64) error {
	if !s.cache.LimitRAM(ram) {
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
	s.cache.Trim()
	close(done)
}
