package infer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// choice is one engine call of a run.
type choice struct {
	run   *Run
	index int
	input
	// leader is the first choice for the same prompt, and nil in that one.
	leader *choice
	// admitted is closed when started becomes true.
	admitted          chan struct{}
	started, complete bool
	// startedAt runs from the request's arrival.
	startedAt time.Duration
	// echo is nil unless the request asked for it, and prompt until it has been sent.
	echo   *echo
	prompt *Prompt

	sequence   report.Sequence
	transcript transcript
	finish     Finish
	// explained is for the log. It is nil unless the choice leads, and the engine read its whole prompt.
	explained *report.Explain
	// past has the caller's earlier prompts.
	past explain.Past
	// ownHit tells the further choices that the leader's hit is on the caller's own prompts.
	ownHit atomic.Bool
}

func newChoice(run *Run, index int, in input, leader *choice) *choice {
	if seed, ok := in.request.Sampling.Seed.Get(); ok && leader != nil {
		// A large odd step keeps the choices of neighbouring seeds apart.
		in.request.Sampling.Seed = sdk.Some(seed + uint64(index-leader.index)*0x9e3779b97f4a7c15)
	}
	c := &choice{
		run: run, index: index, input: in, leader: leader,
		admitted: make(chan struct{}), sequence: report.Sequence{Repeat: leader != nil},
	}
	if in.newParser != nil {
		c.transcript.parser = in.newParser()
	}
	c.transcript.tell = func(t Text) {
		t.Choice, t.reporter, t.soFar = index, run.service.reporter, c.sequence
		run.emit(t)
	}
	return c
}

func (c *choice) generate(ctx context.Context, instance *pool.Instance) error {
	if c.leader != nil {
		// Starting second lets the engine reuse the leader's prefix.
		turn := c.leader.admitted
		if c.echo != nil {
			turn = c.echo.done
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.past = c.run.history.Recall(&c.request)
	c.sequence.Waited, _ = c.run.clock.Read()
	c.sequence.Start, c.sequence.Bandwidth = time.Since(c.run.call.Arrived), instance.Info.Bandwidth.Or(0)
	c.run.flight.Send(c.index, c.sequence)
	result, err := c.callWithinDefaults(ctx, instance.Backend)
	c.sequence.End = time.Since(c.run.call.Arrived)
	// A prefill that was cut short may have gone on long after the engine last timed it, so its end cannot date it.
	if c.sequence.BegunBy == 0 && c.sequence.Output == 0 && (err != nil || result.Finish.Reason == sdk.FinishCancelled) {
		c.sequence.BegunBy = c.startedAt
	}
	// A call that fails in its prefill has only the time that its progress told.
	if err != nil && !result.Timings.Prefill.IsSet() && result.Usage.Completion == 0 {
		result.Timings.Prefill, result.Timings.Decode = c.sequence.Timings.Prefill, c.sequence.Timings.Decode
	}
	c.sequence.Usage, c.sequence.Timings = result.Usage, result.Timings
	c.withhold()
	if c.request.Reasoning.Close != "" {
		c.sequence.Usage.Reasoning = sdk.Some(c.transcript.reasoningTokens(result.Usage.Completion))
	}
	if err == nil && (result.Finish.Reason != sdk.FinishCancelled || result.Usage.Completion > 0) {
		c.explain(instance)
	}
	if c.run.request.Explain && c.leader == nil && c.sequence.Shown == nil {
		c.sequence.Shown = &report.Explain{} // The waits are known even if the miss is not.
	}
	switch reason := result.Finish.Reason; {
	case err != nil:
		return err
	case reason == sdk.FinishCancelled && ctx.Err() != nil:
		return ctx.Err()
	case reason != sdk.FinishEOS && reason != sdk.FinishStop && reason != sdk.FinishLength:
		return sdk.Errorf(sdk.Internal, "the engine ended the reply without a reason")
	}
	c.start()
	if err := c.sendEcho(ctx); err != nil {
		return err
	}
	c.complete, c.sequence.Unread = true, 0
	c.finish = c.transcript.end(result.Finish)
	c.finish.Truncated = c.truncated
	c.run.emit(Finished{c.index, c.finish, c.figures()})
	return nil
}

// scores reports that this choice gets the log probabilities of its prompt, for itself and those that follow it.
func (c *choice) scores() bool { return c.echo != nil && c.request.Logprobs.IsSet() && c.leader == nil }

func (c *choice) call(ctx context.Context, backend sdk.Backend) (sdk.Result, error) {
	receive := func(event sdk.Event) error { return c.receive(ctx, event) }
	if c.scores() {
		return backend.(sdk.Scorer).Score(ctx, &c.request, sdk.Scoring{Top: c.request.Logprobs.Or(0)}, receive)
	}
	return backend.Generate(ctx, &c.request, receive)
}

func (c *choice) receive(ctx context.Context, event sdk.Event) error {
	switch e := event.(type) {
	case sdk.Started:
		if c.scores() {
			if err := c.admitScoring(e.Prompt); err != nil {
				return err
			}
		}
		c.sequence.Usage = sdk.Usage{Prompt: e.Prompt, Cached: e.Cached}
		c.sequence.Unread = e.Prompt - e.Cached.Or(0)
		c.withhold()
		c.start()
		c.progress(sdk.Progress{Processed: c.figures().Cached.Or(0)})
	case sdk.Progress:
		c.sequence.Unread = c.sequence.Usage.Prompt - e.Processed
		c.timePrefill(e.Elapsed)
		c.start()
		// The first step's count would give a hidden cache hit away.
		if !c.sequence.Withheld && !c.run.service.reporter.HideCache.Load() || c.sequence.Unread == 0 {
			c.progress(e)
		}
	case sdk.Scored:
		if c.scores() {
			c.echo.add(e)
		}
	case sdk.Delta:
		c.sequence.Usage, c.sequence.Timings, c.sequence.Unread = e.Usage, e.Timings, 0
		if c.sequence.Output == 0 {
			c.sequence.Output = time.Since(c.run.call.Arrived)
		}
		c.withhold()
		c.start()
		if err := c.sendEcho(ctx); err != nil {
			return err
		}
		if !c.fitsLogprobs(len(e.Tokens)) {
			return refusal(sdk.Invalid, "top_logprobs",
				"a reply may hold at most %d log probabilities: ask for fewer alternatives, choices or tokens", maxLogprobs)
		}
		for i := range e.Tokens {
			e.Tokens[i].Control = e.Tokens[i].Control && !c.run.request.ShowControl
		}
		c.transcript.read(e)
	}
	return nil
}

// timePrefill sets the durations of a prefill that has run for that long.
func (c *choice) timePrefill(elapsed time.Duration) {
	if by := time.Since(c.run.call.Arrived) - elapsed; c.sequence.BegunBy == 0 || by < c.sequence.BegunBy {
		c.sequence.BegunBy = by
	}
	c.sequence.Timings = sdk.Timings{Prefill: sdk.Some(elapsed), Decode: sdk.Some(time.Duration(0))}
}

// maxLogprobs bounds a request's memory. It is checked as they come, since most replies end far short of their limit.
const maxLogprobs = 1 << 21

// fitsLogprobs counts those of that many more tokens.
func (c *choice) fitsLogprobs(tokens int) bool {
	alternatives, wanted := c.request.Logprobs.Get()
	return !wanted || c.run.logprobs.Add(int64(tokens*(1+alternatives))) <= maxLogprobs
}

// start takes any sign of life as admission, so that an engine which skips Started still works.
func (c *choice) start() {
	c.run.flight.Advance(c.index, c.sequence)
	c.run.pass.advance(c.index, c.sequence)
	if !c.started {
		c.started, c.startedAt = true, time.Since(c.run.call.Arrived)
		c.run.admitOnce(c.figures())
		close(c.admitted)
	}
}

func (c *choice) progress(p sdk.Progress) {
	if c.leader == nil && c.sequence.Usage.Known() {
		c.run.emit(Progress{c.index, c.figures().Progress(p)})
	}
}

func (c *choice) figures() report.Figures { return figuresOf(c.sequence, c.run.service.reporter) }

// figuresOf returns one sequence's own figures, as its client may see them.
func figuresOf(s report.Sequence, reporter *report.Reporter) report.Figures {
	s.Repeat = false
	return reporter.ForClient(report.Combine([]report.Sequence{s}))
}

func (c *choice) result() Choice {
	return Choice{Prompt: c.prompt, Blocks: c.transcript.whole(), Finish: c.finish, Figures: c.figures()}
}
