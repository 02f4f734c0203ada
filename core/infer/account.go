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

// account holds one key to its limits. It goes by the key's name, and outlasts a reload.
type account struct {
	mu sync.Mutex
	// maxRunning is 0 for no limit.
	maxRunning int
	budget     budget
	// passes are the requests in flight, the oldest first, and queued their places on each model.
	passes []*pass
	queued map[string]int
	habits habits
}

func (s *Service) account(key string) *account {
	a, ok := s.accounts.Load(key)
	if !ok {
		a, _ = s.accounts.LoadOrStore(key, &account{queued: map[string]int{}})
	}
	return a.(*account)
}

// SetLimits puts the keys' limits in force, for the requests in flight too.
func (s *Service) SetLimits(keys map[string]config.Key) {
	for name, key := range keys {
		a := s.account(name)
		a.mu.Lock()
		a.maxRunning = key.MaxRunning
		a.budget.resize(time.Now(), key.TokensPerMinute)
		a.mu.Unlock()
	}
}

// admit lets a request in while any of the budget is left, however large it is, so that none is refused for ever.
func (a *account) admit(ctx context.Context, p *pass) (context.Context, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.refuses(time.Now(), p); err != nil {
		return nil, err
	}
	p.account = a
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	a.passes = append(a.passes, p)
	a.queued[p.model] += p.places
	return p.ctx, nil
}

// refuses names the limit with the longest wait, if the request is past any.
func (a *account) refuses(now time.Time, p *pass) *LimitError {
	var worst *LimitError
	past := func(kind sdk.ErrorKind, wait time.Duration, format string, args ...any) {
		if worst == nil || wait > worst.RetryAfter {
			worst = &LimitError{kind: kind, why: fmt.Sprintf(format, args...), RetryAfter: wait}
		}
	}
	if !p.estimate.free {
		worst = a.outOfTokens(now)
	}
	if a.maxRunning > 0 && len(a.passes) >= a.maxRunning {
		past(sdk.Invalid, a.untilRunning(now), "the key has as many requests in flight as it may (max_running = %d)", a.maxRunning)
	}
	if over := a.queued[p.model] + p.places - maxQueued; over > 0 {
		past(sdk.Overloaded, a.untilFreed(now, over, func(other *pass) int { return other.places * oneIf(other.model == p.model) }),
			"the key's queue on model %q is full: it holds %d sequences, running and waiting", p.model, maxQueued)
	}
	return worst
}

func (a *account) outOfTokens(now time.Time) *LimitError {
	if a.budget.perMinute == 0 || a.tokensLeft(now) >= 1 {
		return nil
	}
	return &LimitError{kind: sdk.Invalid, RetryAfter: a.untilTokens(now), why: fmt.Sprintf(
		"the key has used or reserved all of its %d tokens a minute (tokens_per_minute)", a.budget.perMinute)}
}

func (a *account) leave(p *pass) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(a.passes, p)
	a.passes = slices.Delete(a.passes, i, i+1)
	if a.queued[p.model] -= p.places; a.queued[p.model] == 0 {
		delete(a.queued, p.model)
	}
}

// stops ends a request that has outgrown its expected length, once the key is overdrawn by a whole minute's tokens.
// The oldest may go on to a minute's worth of its own, so that a burst which is sent again and again still gets done.
func (a *account) stops(now time.Time, p *pass) *LimitError {
	limit := a.budget.perMinute
	covered := p.most.Or(limit+1) <= limit || p.generated <= min(p.expected, limit)
	if limit == 0 || covered || a.budget.left(now) >= -float64(limit) || p.ctx.Err() != nil {
		return nil
	}
	if p.generated > limit {
		return &LimitError{kind: sdk.Invalid, why: fmt.Sprintf(
			"the request was stopped, as its reply alone is more than the key's %d tokens a minute (tokens_per_minute): lower max_tokens or n", limit)}
	}
	if p == a.passes[0] {
		return nil
	}
	return &LimitError{kind: sdk.Invalid, RetryAfter: a.untilTokens(now), why: fmt.Sprintf(
		"the request was stopped, as the key is more than a minute ahead of its %d tokens a minute (tokens_per_minute)", limit)}
}

// tokensLeft is the budget less what the requests in flight have reserved.
func (a *account) tokensLeft(now time.Time) float64 {
	return a.budget.left(now) - a.outstanding(func(p *pass) int { return p.expected })
}

// reservation is what a reply of that length holds of the budget. Agents ask for far more than they use,
// so one reply leaves room for the requests beside it.
func (a *account) reservation(reply int) int { return min(reply, (a.budget.perMinute+3)/4) }

// outstanding is the tokens that the requests in flight hold and have yet to be charged, if their replies are that long.
func (a *account) outstanding(reply func(*pass) int) (tokens float64) {
	for _, p := range a.passes {
		if p.started < p.places {
			tokens += float64(max(p.estimate.prompt-p.promptSoFar(), 0))
		}
		tokens += float64(max(a.reservation(reply(p))-p.generated, 0))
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

// Quota returns the caller's.
func (s *Service) Quota(caller Caller) (q Quota) {
	a, now := s.account(caller.Key), time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.maxRunning > 0 {
		if q.Requests = (Allowance{Limit: a.maxRunning, Remaining: max(a.maxRunning-len(a.passes), 0)}); q.Requests.Remaining == 0 {
			q.Requests.Reset = a.untilRunning(now)
		}
	}
	if limit := a.budget.perMinute; limit > 0 {
		left := a.tokensLeft(now)
		q.Tokens = Allowance{limit, max(int(left), 0), a.budget.timeFor(float64(limit) - left)}
	}
	return q
}

// Cancel ends the request with that id, if it is in flight and its key is one that the caller sees.
func (s *Service) Cancel(caller Caller, id string, sees func(key string) bool) (found bool) {
	for key, value := range s.accounts.Range {
		if key := key.(string); sees(key) && value.(*account).cancel(id, &CancelledError{byAdmin: key != caller.Key || key == ""}) {
			return true
		}
	}
	return false
}

func (a *account) cancel(id string, why error) (found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.passes, func(p *pass) bool { return p.id == id })
	if i >= 0 {
		a.passes[i].cancel(why)
	}
	return i >= 0
}
