package grammar

import (
	"context"
	"math"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// Guide samples a reply within its constraint and its thinking budget. It moves only when a token joins the reply,
// so drafts and preemption leave it alone. Guides share nothing that changes, so each may have a goroutine of its own.
type Guide struct {
	sampler *sample.Sampler
	matcher *Matcher
	at      Position
	// masked holds a row of logits with only the allowed tokens.
	masked []float32
	// placer is nil unless there are stop strings to keep out of a language.
	placer *placer
}

// NewGuide compiles a request's constraint, as [New] does.
func NewGuide(ctx context.Context, r *sdk.Request, vocab *Vocabulary, sampler *sample.Sampler) (*Guide, error) {
	matcher, start, err := New(ctx, r.Constraint, r.Reasoning, vocab)
	if err != nil {
		return nil, err
	}
	g := &Guide{sampler: sampler, matcher: matcher, at: start}
	if len(r.Stop) > 0 && matcher.root != nil {
		g.placer = &placer{}
	}
	return g, nil
}

// Next samples the reply's next token, and moves past it.
func (g *Guide) Next(row *sample.Row, history []int32) (int32, error) {
	id, ok, err := g.pick(g.at, row, history)
	if err != nil {
		return 0, err
	} else if ok {
		before := g.at.state
		if g.at, ok = g.matcher.Next(g.at, id); ok && g.placer != nil {
			g.placer.place(g.matcher, before, g.matcher.vocab.tokens[id].Spelling)
		}
	}
	if err := g.matcher.Settle(g.at); err != nil || ok {
		return id, err
	}
	return 0, ErrNoToken
}

// Places are for [sdk.Generation.AddPlaced], with the token that [Guide.Next] last returned.
func (g *Guide) Places() []sdk.Place {
	if g == nil || g.placer == nil {
		return nil
	}
	return g.placer.places
}

// Allowed is how many of a draft's tokens the reply could go on with.
func (g *Guide) Allowed(draft []int32) (n int) {
	g.matcher.Spare(func() { _, n = g.follow(draft) })
	return n
}

// Guess samples the token after a draft, with which the history ends.
func (g *Guide) Guess(row *sample.Row, history, draft []int32) (id int32, ok bool, err error) {
	g.matcher.Spare(func() {
		if at, n := g.follow(draft); n == len(draft) {
			id, ok, err = g.pick(at, row, history)
		}
	})
	return id, ok, err
}

// pick samples freely, and pays for a mask only if that token is not allowed. The sampler's noise is the same
// both times, so a token that wins freely would have won among the allowed.
func (g *Guide) pick(at Position, row *sample.Row, history []int32) (int32, bool, error) {
	if id, forced := g.matcher.Forced(at); forced {
		return id, true, nil
	}
	if id, ok, err := g.sampler.PickFrom(row, history); err != nil {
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
	if id, ok := g.sampler.Pick(g.masked, history); ok {
		return id, true, nil
	}
	// The constraint outranks a ban, such as that of logit_bias, but not the model's own.
	for _, id := range g.sampler.Suppressed {
		g.masked[id] = float32(math.Inf(-1))
	}
	if best := sample.Top(nil, g.masked, 1); len(best) > 0 {
		return best[0].ID, true, nil
	}
	return 0, false, nil
}

// follow returns the position after as many guesses as are allowed, and their number.
func (g *Guide) follow(guesses []int32) (at Position, n int) {
	for at = g.at; n < len(guesses); n++ {
		next, ok := g.matcher.Next(at, guesses[n])
		if id, forced := g.matcher.Forced(at); !ok || forced && id != guesses[n] {
			break
		}
		at = next
	}
	return at, n
}
