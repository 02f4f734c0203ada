package infer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
)

// maxQueued bounds one key's sequences on one model, running and waiting together.
const maxQueued = 2048

// limiter enforces one API key's limits. It is found by the key's name, so that it survives a reload.
type limiter struct {
	mu sync.Mutex
	// maxRunning is 0 for no limit.
	maxRunning int
	budget     tokenBucket
	// inFlight has the oldest request first. queued counts their sequences on each model.
	inFlight []*reservation
	queued   map[string]int
	averages averages
}

func (s *Service) limiter(key string) *limiter {
	l, ok := s.limiters.Load(key)
	if !ok {
		l, _ = s.limiters.LoadOrStore(key, &limiter{queued: map[string]int{}})
	}
	return l.(*limiter)
}

// SetLimits puts the keys' limits in force, for the requests in flight too.
func (s *Service) SetLimits(keys map[string]config.Key) {
	for name, key := range keys {
		l := s.limiter(name)
		l.mu.Lock()
		l.maxRunning = key.MaxRunning
		l.budget.resize(time.Now(), key.TokensPerMinute)
		l.mu.Unlock()
	}
}

// admit accepts a request of any size while some of the budget is left, so that a large one is not refused for ever.
func (l *limiter) admit(ctx context.Context, r *reservation) (context.Context, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.check(time.Now(), r); err != nil {
		return nil, err
	}
	r.limiter = l
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	l.inFlight = append(l.inFlight, r)
	l.queued[r.model] += r.sequences
	return r.ctx, nil
}

// check returns the exceeded limit that has the longest wait, or nil.
func (l *limiter) check(now time.Time, r *reservation) *LimitError {
	var worst *LimitError
	exceeded := func(kind sdk.ErrorKind, wait time.Duration, format string, args ...any) {
		if worst == nil || wait > worst.RetryAfter {
			worst = &LimitError{kind: kind, why: fmt.Sprintf(format, args...), RetryAfter: wait}
		}
	}
	if !r.estimate.free {
		worst = l.outOfTokens(now)
	}
	if l.maxRunning > 0 && len(l.inFlight) >= l.maxRunning {
		exceeded(sdk.Invalid, l.untilRunning(now), "the key has as many requests in flight as it may (max_running = %d)", l.maxRunning)
	}
	if over := l.queued[r.model] + r.sequences - maxQueued; over > 0 {
		exceeded(sdk.Overloaded, l.untilFreed(now, over, func(other *reservation) int { return other.sequences * oneIf(other.model == r.model) }),
			"the key's queue on model %q is full: it holds %d sequences, running and waiting", r.model, maxQueued)
	}
	return worst
}

func (l *limiter) outOfTokens(now time.Time) *LimitError {
	if l.budget.perMinute == 0 || l.tokensLeft(now) >= 1 {
		return nil
	}
	return &LimitError{kind: sdk.Invalid, RetryAfter: l.untilTokens(now), why: fmt.Sprintf(
		"the key has used or reserved all of its %d tokens a minute (tokens_per_minute)", l.budget.perMinute)}
}

func (l *limiter) release(r *reservation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.inFlight, r)
	l.inFlight = slices.Delete(l.inFlight, i, i+1)
	if l.queued[r.model] -= r.sequences; l.queued[r.model] == 0 {
		delete(l.queued, r.model)
	}
}

// checkOverdraft returns why a running request must stop, or nil. It stops one that has outgrown its expected length,
// once the key is overdrawn by a whole minute's tokens. The oldest request may still generate a minute's worth, so that
// a burst which is sent again and again makes progress.
func (l *limiter) checkOverdraft(now time.Time, r *reservation) *LimitError {
	limit := l.budget.perMinute
	covered := r.maxTokens.Or(limit+1) <= limit || r.used.Completion <= min(r.expected, limit)
	if limit == 0 || covered || l.budget.left(now) >= -float64(limit) || r.ctx.Err() != nil {
		return nil
	}
	if r.used.Completion > limit {
		return &LimitError{kind: sdk.Invalid, why: fmt.Sprintf(
			"the request was stopped, as its reply alone is more than the key's %d tokens a minute (tokens_per_minute): lower max_tokens or n", limit)}
	}
	if r == l.inFlight[0] {
		return nil
	}
	return &LimitError{kind: sdk.Invalid, RetryAfter: l.untilTokens(now), why: fmt.Sprintf(
		"the request was stopped, as the key is more than a minute ahead of its %d tokens a minute (tokens_per_minute)", limit)}
}

// tokensLeft is the budget less what the requests in flight have reserved.
func (l *limiter) tokensLeft(now time.Time) float64 {
	return l.budget.left(now) - l.outstanding(func(r *reservation) int { return r.expected })
}

// reservedFor is the part of the budget that is reserved for a reply of that length. Agents ask for far more tokens
// than they use, so it is at most a quarter, which leaves room for other requests.
func (l *limiter) reservedFor(reply int) int { return min(reply, (l.budget.perMinute+3)/4) }

// outstanding is the number of tokens that the requests in flight have reserved and not yet been charged for. reply
// gives the length to assume for each one's reply.
func (l *limiter) outstanding(reply func(*reservation) int) (tokens float64) {
	for _, r := range l.inFlight {
		if r.used.Admitted < r.sequences {
			tokens += float64(max(r.estimate.prompt-r.promptSoFar(), 0))
		}
		tokens += float64(max(l.reservedFor(reply(r))-r.used.Completion, 0))
	}
	return tokens
}

// Quota is where a key stands against its limits.
type Quota struct{ Requests, Tokens Allowance }

// Allowance is what is left of one limit. Its Limit is 0 if there is none.
type Allowance struct {
	Limit, Remaining int
	// Reset is the time until a request may begin, or until the tokens are all back.
	Reset time.Duration
}

// Quota returns what is left of the caller's limits.
func (s *Service) Quota(caller Caller) (q Quota) {
	l, now := s.limiter(caller.Key), time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maxRunning > 0 {
		if q.Requests = (Allowance{Limit: l.maxRunning, Remaining: max(l.maxRunning-len(l.inFlight), 0)}); q.Requests.Remaining == 0 {
			q.Requests.Reset = l.untilRunning(now)
		}
	}
	if limit := l.budget.perMinute; limit > 0 {
		left := l.tokensLeft(now)
		q.Tokens = Allowance{limit, max(int(left), 0), l.budget.timeFor(float64(limit) - left)}
	}
	return q
}

// Cancel ends the request with that id, if it is in flight under a key for which sees is true.
func (s *Service) Cancel(caller Caller, id string, sees func(key string) bool) (found bool) {
	for key, value := range s.limiters.Range {
		if key := key.(string); sees(key) && value.(*limiter).cancel(id, &CancelledError{byAdmin: key != caller.Key || key == ""}) {
			return true
		}
	}
	return false
}

func (l *limiter) cancel(id string, why error) (found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.inFlight, func(r *reservation) bool { return r.id == id })
	if i >= 0 {
		l.inFlight[i].cancel(why)
	}
	return i >= 0
}
