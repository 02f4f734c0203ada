package sched

import (
	"context"
	"math"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// guide holds a reply to its constraint and its thinking budget. It moves only when a token joins the reply,
// so drafts and preemption leave it alone.
type guide struct {
	matcher *grammar.Matcher
	at      grammar.Position
	// masked holds a row of logits with only the allowed tokens.
	masked []float32
}

func (s *Scheduler) newGuide(ctx context.Context, r *sdk.Request) (*guide, error) {
	if r.Constraint.Kind == sdk.Unconstrained && !r.Reasoning.Budget.IsSet() {
		return nil, nil
	}
	matcher, start, err := grammar.New(ctx, r.Constraint, r.Reasoning, s.vocab.ForGrammars())
	if err != nil {
		return nil, err
	}
	return &guide{matcher: matcher, at: start}, nil
}

// pick samples the reply's next token.
func (j *job) pick(row *Row) (int32, error) {
	g := j.guide
	if g == nil {
		if id, ok, err := j.sampler.PickFrom(row, j.tokens); ok || err != nil {
			return id, err
		}
		return 0, sdk.Errorf(sdk.Internal, "no token can be sampled: every logit is banned or not a number")
	}
	id, ok, err := g.pick(g.at, j.sampler, row, j.tokens)
	if err != nil {
		return 0, err
	} else if ok {
		g.at, ok = g.matcher.Next(g.at, id)
	}
	if err := g.matcher.Settle(g.at); err != nil || ok {
		return id, err
	}
	return 0, grammar.ErrNoToken
}

// pick samples freely, and pays for a mask only if that token is not allowed. The sampler's noise is the same
// both times, so a token that wins freely would have won among the allowed.
func (g *guide) pick(at grammar.Position, sampler *sample.Sampler, row *Row, history []int32) (int32, bool, error) {
	if id, forced := g.matcher.Forced(at); forced {
		return id, true, nil
	}
	if id, ok, err := sampler.PickFrom(row, history); err != nil {
		return 0, false, err
	} else if ok {
		if _, allowed := g.matcher.Next(at, id); allowed {
			return id, true, nil
		}
	}
	logits, err := row.Whole()
	if err != nil {
		return 0, false, err
	}
	if g.masked == nil {
		g.masked = make([]float32, len(logits))
	}
	g.matcher.Mask(at).Apply(g.masked, logits)
	if id, ok := sampler.Pick(g.masked, history); ok {
		return id, true, nil
	}
	// The constraint outranks a ban, such as that of logit_bias, but not the model's own.
	for _, id := range sampler.Suppressed {
		g.masked[id] = float32(math.Inf(-1))
	}
	if best := sample.Top(nil, g.masked, 1); len(best) > 0 {
		return best[0].ID, true, nil
	}
	return 0, false, nil
}

// follow returns the position after as many guesses as are allowed, and their number.
func (g *guide) follow(guesses []draft.Guess) (at grammar.Position, n int) {
	for at = g.at; n < len(guesses); n++ {
		next, ok := g.matcher.Next(at, guesses[n].Token)
		if id, forced := g.matcher.Forced(at); !ok || forced && id != guesses[n].Token {
			break
		}
		at = next
	}
	return at, n
}

// allowed cuts guesses where the reply cannot follow them.
func (j *job) allowed(guesses []draft.Guess) []draft.Guess {
	if j.guide == nil {
		return guesses
	}
	n := 0
	j.guide.matcher.Spare(func() { _, n = j.guide.follow(guesses) })
	return guesses[:n]
}

// guess samples from the draft model's logits, for the token after its earlier guesses.
func (j *job) guess(row *Row, history []int32) (id int32, ok bool, err error) {
	g := j.guide
	if g == nil {
		return j.sampler.PickFrom(row, history)
	}
	g.matcher.Spare(func() {
		if at, n := g.follow(j.modelled); n == len(j.modelled) {
			id, ok, err = g.pick(at, j.sampler, row, history)
		}
	})
	return id, ok, err
}
