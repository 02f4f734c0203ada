package infer

import (
	"context"
	"slices"
	"time"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// usualReply is the number of tokens that are reserved for a choice with no max_tokens.
const usualReply = 512

// admit checks a request with that many sequences against its key's limits, and returns the context to run it under.
// The caller must release the reservation.
func (s *Service) admit(ctx context.Context, call Call, model *pool.Model, sequences int, size estimate) (context.Context, *reservation, error) {
	r := newReservation(call.ID, model.Name, sequences, size, model.Config.Defaults.MaxTokens)
	r.announcesPrefill = func() bool {
		engine := model.Engine()
		return engine == "" || slices.Contains(config.DefaultEngines, engine)
	}
	ctx, err := s.limiter(call.Caller.Key).admit(ctx, r)
	return ctx, r, err
}

// reservation is what one request holds of its key's limits: one of max_running, room for its sequences in the
// model's queue, and the tokens that it is expected to use. Its limiter's lock guards it.
type reservation struct {
	limiter   *limiter
	id, model string
	sequences int
	began     time.Time
	ctx       context.Context
	cancel    context.CancelCauseFunc
	// announcesPrefill reports that the engine sends an event before it computes a prompt, as the native ones do.
	announcesPrefill func() bool

	estimate estimate
	// maxTokens is the most that all its choices may generate, and expected is what they are assumed to need.
	maxTokens sdk.Opt[int]
	expected  int

	// used is the usage that it was last charged for, and charged is the tokens that this took from the budget.
	used       report.Totals
	charged    int
	firstToken time.Time
}

func newReservation(id, model string, sequences int, size estimate, defaultMaxTokens *int) *reservation {
	r := &reservation{id: id, model: model, sequences: sequences, began: time.Now(), estimate: size}
	each := size.maxTokens
	if defaultMaxTokens != nil {
		each = each.Else(sdk.Some(*defaultMaxTokens))
	}
	if r.expected = sequences * usualReply; !size.generates {
		each = sdk.Some(0)
	}
	if n, ok := each.Get(); ok && n >= 0 {
		r.maxTokens, r.expected = sdk.Some(sequences*n), sequences*n
	}
	return r
}

// charge takes the flight's usage so far from the budget, and cancels the request if that overdraws it too far.
func (r *reservation) charge(flight *report.Flight) {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	// Reading the totals under the lock keeps concurrent choices from charging them out of order.
	r.used = flight.Totals()
	now := time.Now()
	if r.used.Completion > 0 && r.firstToken.IsZero() {
		r.firstToken = now
	}
	r.setCharged(now, r.promptSoFar()+r.used.Completion)
	if err := r.limiter.checkOverdraft(now, r); err != nil {
		r.cancel(err)
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// promptSoFar includes the cached tokens, so that the budget does not reveal a cache hit.
func (r *reservation) promptSoFar() int {
	if r.used.Uncounted > 0 {
		return max(r.used.Prompt, r.estimate.prompt)
	}
	return r.used.Prompt
}

// setCharged spends or refunds tokens, so that the request has cost that total.
func (r *reservation) setCharged(now time.Time, total int) {
	r.limiter.budget.spend(now, total-r.charged)
	r.charged = total
}

// settle charges the request's final figures. It may be called before or after release.
func (r *reservation) settle(f report.Figures) {
	cutShort := r.ctx.Err() != nil
	// An upstream is silent until its first token, so it may have computed a prompt that was cancelled before that.
	unseen := cutShort && !f.Known() && !r.announcesPrefill()
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	prompt, now := max(r.promptSoFar(), f.Prompt), time.Now()
	if unseen {
		prompt = max(prompt, r.estimate.prompt)
	}
	r.used.Completion = max(r.used.Completion, f.Completion)
	if r.setCharged(now, prompt+r.used.Completion); !cutShort && r.charged > 0 {
		r.limiter.averages.observe(now.Sub(r.began), r)
	}
}

// release ends the reservation, and gives back the reserved tokens that were not used.
func (r *reservation) release() { r.limiter.release(r) }

// reservePrompt is for a request that was admitted as free, and turns out to need a prefill of that many tokens.
// It fails if the budget is used up.
func (r *reservation) reservePrompt(prompt int) error {
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	if err := r.limiter.outOfTokens(time.Now()); err != nil {
		return err
	}
	r.estimate = estimate{prompt: prompt}
	return nil
}
