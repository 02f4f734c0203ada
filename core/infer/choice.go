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

// choice is one sequence of a run: one call to the engine. Its usage and timings are kept in the run's flight.
type choice struct {
	run   *Run
	index int
	input
	// leader is the first choice for the same prompt. It is nil in that choice itself.
	leader *choice
	// admitted is closed when the engine has accepted the call, which was admittedAt after the request arrived.
	admitted   chan struct{}
	admittedAt time.Duration
	complete   bool

	// echo is nil unless the request asked for it, and prompt is nil until the echo has been sent.
	echo   *echo
	prompt *Prompt

	builder replyBuilder
	finish  Finish
	// explained is the cache miss, for the log. Only a leader has one, and only if the engine read its whole prompt.
	explained *report.Explain
	// past has the caller's earlier prompts.
	past explain.Past
	// ownHit tells the further choices that the leader's cache hit is on the caller's own prompts.
	ownHit atomic.Bool
}

func newChoice(run *Run, index int, in input, leader *choice) *choice {
	if seed, ok := in.request.Sampling.Seed.Get(); ok && leader != nil {
		// A large odd step keeps the choices of neighbouring seeds apart.
		in.request.Sampling.Seed = sdk.Some(seed + uint64(index-leader.index)*0x9e3779b97f4a7c15)
	}
	c := &choice{run: run, index: index, input: in, leader: leader, admitted: make(chan struct{})}
	c.update(func(s *report.Sequence) { s.Repeat = leader != nil })
	if in.newParser != nil {
		c.builder.parser = in.newParser()
	}
	c.builder.emit = func(t Text) {
		t.Choice, t.reporter, t.soFar = index, run.service.reporter, c.sequence()
		run.emit(t)
	}
	return c
}

func (c *choice) sequence() report.Sequence { return c.run.flight.Sequence(c.index) }

func (c *choice) started() bool { return c.sequence().Admitted }

// update changes the choice's sequence in the flight.
func (c *choice) update(change func(*report.Sequence)) {
	c.run.flight.Update(c.index, func(s *report.Sequence) {
		change(s)
		c.markSharedHit(s)
	})
}

// advance records an event from the engine, and charges the key for the new usage. Any event counts as admission, so
// that an engine which sends no Started still works.
func (c *choice) advance(change func(*report.Sequence)) {
	first := false
	c.update(func(s *report.Sequence) {
		change(s)
		first, s.Admitted = !s.Admitted, true
	})
	c.run.reservation.charge(c.run.flight)
	if first {
		c.admittedAt = c.run.elapsed()
		c.run.admitOnce(c.figures())
		close(c.admitted)
	}
}

func (c *choice) generate(ctx context.Context, instance *pool.Instance) error {
	if err := c.awaitLeader(ctx); err != nil {
		return err
	}
	c.past = c.run.history.Snapshot(&c.request)
	waited, _ := c.run.clock.Read()
	c.update(func(s *report.Sequence) {
		s.Waited, s.Start, s.Bandwidth = waited, c.run.elapsed(), instance.Info.Bandwidth.Or(0)
	})
	result, err := c.callDroppingDefaults(ctx, instance.Backend)
	c.update(func(s *report.Sequence) { c.recordResult(s, result, err) })
	if err == nil && (result.Finish.Reason != sdk.FinishCancelled || result.Usage.Completion > 0) {
		c.explain(instance)
	}
	switch reason := result.Finish.Reason; {
	case err != nil:
	case reason == sdk.FinishCancelled && ctx.Err() != nil:
		err = ctx.Err()
	case reason != sdk.FinishEOS && reason != sdk.FinishStop && reason != sdk.FinishLength:
		err = sdk.Errorf(sdk.Internal, "the engine ended the reply without a reason")
	default:
		return c.end(ctx, result.Finish)
	}
	if !c.started() {
		// Only its wait is reported. Its counts would make the other choices' cached count unknown.
		c.update(func(s *report.Sequence) { s.Usage = sdk.Usage{} })
	}
	return err
}

// awaitLeader holds a further choice back until the engine has its leader, so that it can reuse the leader's prefix.
func (c *choice) awaitLeader(ctx context.Context) error {
	if c.leader == nil {
		return nil
	}
	ready := c.leader.admitted
	if c.echo != nil {
		ready = c.echo.done
	}
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// recordResult replaces the figures so far with those that the call returned.
func (c *choice) recordResult(s *report.Sequence, result sdk.Result, err error) {
	s.End = c.run.elapsed()
	// A prefill that was cut short may have run long after the engine last timed it, so End does not tell when it began.
	if s.BegunBy == 0 && s.Output == 0 && (err != nil || result.Finish.Reason == sdk.FinishCancelled) {
		s.BegunBy = c.admittedAt
	}
	// For a call that fails in its prefill, the only timings are those of its Progress events.
	if err != nil && !result.Timings.Prefill.IsSet() && result.Usage.Completion == 0 {
		result.Timings.Prefill, result.Timings.Decode = s.Timings.Prefill, s.Timings.Decode
	}
	s.Usage, s.Timings = result.Usage, result.Timings
	if c.request.Reasoning.Close != "" {
		s.Usage.Reasoning = sdk.Some(c.builder.reasoningTokens(result.Usage.Completion))
	}
	if c.run.request.Explain && c.leader == nil {
		s.Shown = &report.Explain{} // The waits can be explained even if the cache miss cannot.
	}
}

// end completes a reply that the engine has finished.
func (c *choice) end(ctx context.Context, finish sdk.Finish) error {
	c.advance(func(s *report.Sequence) { s.Unread = 0 })
	if err := c.sendEcho(ctx); err != nil {
		return err
	}
	c.complete, c.finish = true, c.builder.end(finish)
	c.finish.Truncated = c.truncated
	c.run.emit(Finished{c.index, c.finish, c.figures()})
	return nil
}

// scores reports that this choice asks for the log probabilities of its prompt, which the further choices share.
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
		c.advance(func(s *report.Sequence) {
			s.Usage, s.Unread = sdk.Usage{Prompt: e.Prompt, Cached: e.Cached}, e.Prompt-e.Cached.Or(0)
		})
		c.progress(sdk.Progress{Processed: c.figures().Cached.Or(0)})
	case sdk.Progress:
		c.advance(func(s *report.Sequence) { c.recordProgress(s, e) })
		// The count after the first step would reveal a hidden cache hit.
		if s := c.sequence(); !c.hidesHit(s) || s.Unread == 0 {
			c.progress(e)
		}
	case sdk.Scored:
		if c.scores() {
			c.echo.add(e)
		}
	case sdk.Delta:
		c.advance(func(s *report.Sequence) {
			s.Usage, s.Timings, s.Unread = e.Usage, e.Timings, 0
			if s.Deltas++; s.Output == 0 {
				s.Output = c.run.elapsed()
			}
		})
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
		c.builder.addDelta(e)
	}
	return nil
}

func (c *choice) recordProgress(s *report.Sequence, p sdk.Progress) {
	if by := c.run.elapsed() - p.Elapsed; s.BegunBy == 0 || by < s.BegunBy {
		s.BegunBy = by
	}
	s.Unread = s.Usage.Prompt - p.Processed
	s.Timings = sdk.Timings{Prefill: sdk.Some(p.Elapsed), Decode: sdk.Some(time.Duration(0))}
}

// maxLogprobs bounds a request's memory. It is checked as the tokens arrive, since most replies end far short of their
// limit.
const maxLogprobs = 1 << 21

// fitsLogprobs counts the log probabilities of that many more tokens, and reports whether the total is within
// maxLogprobs.
func (c *choice) fitsLogprobs(tokens int) bool {
	alternatives, wanted := c.request.Logprobs.Get()
	return !wanted || c.run.logprobs.Add(int64(tokens*(1+alternatives))) <= maxLogprobs
}

func (c *choice) progress(p sdk.Progress) {
	if c.leader == nil && c.sequence().Usage.Known() {
		c.run.emit(Progress{c.index, c.figures().Progress(p)})
	}
}

func (c *choice) figures() report.Figures { return figuresOf(c.sequence(), c.run.service.reporter) }

// figuresOf returns one sequence's own figures, as its client may see them.
func figuresOf(s report.Sequence, reporter *report.Reporter) report.Figures {
	s.Repeat = false
	return reporter.ForClient(report.Combine([]report.Sequence{s}))
}

func (c *choice) result() Choice {
	return Choice{Prompt: c.prompt, Blocks: c.builder.allBlocks(), Finish: c.finish, Figures: c.figures()}
}
