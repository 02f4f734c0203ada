package infer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Run is a request in progress. Read its events until they end, then take its Reply.
type Run struct {
	// Model is the configured name of the model, or the preset, that answers.
	Model string
	*queue

	service     *Service
	call        Call
	request     *Request
	history     *explain.History
	cancel      context.CancelCauseFunc
	admit       sync.Once
	reservation *reservation
	flight      *report.Flight
	clock       *report.ModelClock
	choices     []*choice
	// sharesCache says that a cache hit may be on another caller's prompt.
	sharesCache bool
	// logprobs counts the log probabilities in the reply so far, including all that the admitted prompts will echo.
	logprobs atomic.Int64

	context []int32
	reply   *Reply
	err     error
}

// Start begins a request, which ends early if ctx does. Either way the request gets its record.
func (s *Service) Start(ctx context.Context, call Call, r *Request) (*Run, error) {
	model, err := s.Find(call.Caller, r.Model)
	if err != nil {
		s.Reject(call, nil, err)
		return nil, err
	}
	r = r.withDefaults(model.Config.Defaults)
	ctx, reservation, err := s.admit(ctx, call, model, r.Choices(), r.estimate())
	if err != nil {
		s.reporter.Finish(call.record(model.Name, err))
		return nil, err
	}
	ctx, run := s.newRun(ctx, call, reservation, new(report.ModelClock), r, model)
	go func() {
		err := run.loadAndGenerate(ctx, model)
		reservation.release()
		run.finish(ctx, err)
	}()
	return run, nil
}

// newRun returns the context to run under. The caller must call finish.
func (s *Service) newRun(
	ctx context.Context, call Call, reservation *reservation, clock *report.ModelClock, r *Request, model *pool.Model,
) (context.Context, *Run) {
	run := &Run{Model: model.Target, queue: newQueue(), service: s, call: call, reservation: reservation, clock: clock, request: r, history: s.history(model)}
	ctx, run.cancel = context.WithCancelCause(ctx)
	run.flight = s.reporter.Begin(call.record(model.Name, nil), clock)
	return ctx, run
}

// Reply returns the answer. Call it only after the events have ended.
func (run *Run) Reply() (*Reply, error) { return run.reply, run.err }

func (run *Run) loadAndGenerate(ctx context.Context, model *pool.Model) error {
	instance, err := run.call.acquire(ctx, model, run.clock)
	if err != nil {
		return err
	}
	defer instance.Release()
	return run.generate(ctx, model, instance)
}

// generate makes attempts until one succeeds, the engine has admitted a choice, or nothing more can be left out.
func (run *Run) generate(ctx context.Context, model *pool.Model, instance *pool.Instance) error {
	if run.request.PrefersStrict {
		run.request.Format.Strict = !instance.Info.Abilities.Chat
	}
	for {
		err := run.attempt(ctx, run.withSupportedDefaults(*run.request, model.Config.Defaults, instance.Info.Abilities), model, instance)
		if err == nil || slices.ContainsFunc(run.choices, (*choice).started) {
			return err
		}
		if r := run.request; r.PrefersStrict && r.Format.Strict && sdk.AsError(err).Param == r.FormatKey {
			r.Format.Strict = false
		} else if short := run.request.shortened(err, instance.Info.Context); short != nil {
			run.request = short
		} else if noted := withoutRefusedImages(ctx, run.request.Chat, err, instance); noted != nil {
			run.request.Chat = noted
		} else {
			return err
		}
		run.choices = nil
		run.flight.Reset(0)
	}
}

// attempt builds the prompts, and runs all their choices at once. The first error cancels the rest.
func (run *Run) attempt(ctx context.Context, r *Request, model *pool.Model, instance *pool.Instance) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, err := engineRequest(ctx, run.call, r, model, instance)
	if err != nil {
		return err
	}
	if run.sharesCache = run.service.sharesCache(instance, request.CacheScope != ""); run.sharesCache {
		// The engine tracks prompts only for requests that have a scope, so this one needs one too.
		request.CacheScope = cmp.Or(request.CacheScope, "unsalted")
	}
	inputs, err := run.inputsAfterContext(ctx, r, request, model, instance)
	if err != nil {
		return err
	}
	if r.DropsTurns {
		if err := checkRoom(ctx, r, inputs[0].request, instance); err != nil {
			return err
		}
	}
	run.flight.Reset(len(inputs) * max(r.N, 1))
	var wg sync.WaitGroup
	for p, in := range inputs {
		var (
			leader *choice
			shared *echo
		)
		if r.Echo {
			shared = &echo{instance: instance, raw: r.Prompts[p], copies: max(r.N, 1), done: make(chan struct{})}
		}
		for i := range max(r.N, 1) {
			c := newChoice(run, len(run.choices), in, leader)
			c.echo = shared
			if run.choices = append(run.choices, c); i == 0 {
				leader, in.request.Extra = c, forFurtherChoices(in.request.Extra, instance.Plugin)
			}
			wg.Go(func() {
				if err := c.generate(ctx, instance); err != nil {
					cancel(r.nameConstraint(err))
				}
			})
		}
	}
	wg.Wait()
	for _, c := range run.choices {
		if !c.complete || errors.Is(context.Cause(ctx), errSlowClient) {
			return context.Cause(ctx)
		}
	}
	if r.WantsContext {
		run.context = run.choices[0].context(ctx, instance)
	}
	return nil
}

// elapsed is the time since the request arrived.
func (run *Run) elapsed() time.Duration { return time.Since(run.call.Arrived) }

// admitOnce emits Admitted for the first sequence that the engine accepts.
func (run *Run) admitOnce(figures report.Figures) {
	run.admit.Do(func() { run.emit(Admitted{figures}) })
}

func (run *Run) emit(e Event) {
	if !run.put(e) {
		run.cancel(errSlowClient)
	}
}

// finish charges the key, publishes the record, sets the reply or the error, and ends the events.
func (run *Run) finish(ctx context.Context, err error) {
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	err = run.request.nameKey(run.request.nameChat(err))
	run.cancel(nil)
	reply := Reply{Context: run.context}
	for _, c := range run.choices {
		reply.Choices = append(reply.Choices, c.result())
	}
	combine := report.Combine
	if err != nil {
		combine = report.CombinePartial
	}
	figures := combine(run.flight.Sequences())
	figures.Dropped = run.request.dropped.messages
	run.reservation.settle(figures)
	var explained *report.Explain
	if len(run.choices) > 0 {
		explained = run.choices[0].explained
	}
	reply.Duration = run.flight.Finish(figures, explained, err)
	if run.err = err; err == nil {
		reply.Figures = run.service.reporter.ForClient(figures.WithDuration(reply.Duration))
		run.reply = &reply
	}
	run.end()
}
