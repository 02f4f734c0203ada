package grammar

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

var (
	errOnlyBanned = &sdk.Error{
		Kind: sdk.Invalid, Param: "banned_strings",
		Message: "banned_strings leaves no token that the reply's format allows: take the string out of one of the two",
	}
	errNoneAllowed = &sdk.Error{
		Kind: sdk.Invalid, Param: "allowed_token_ids", Message: "allowed_token_ids has no token that the reply's format allows",
	}
)

// TextLimits apply to a reply's text, but not to its tool calls.
type TextLimits struct {
	// Banned are strings that the text must not contain.
	Banned []string
	// StopTokens end the reply.
	StopTokens []int32
}

// Guide samples a reply within its constraint, its thinking budget and its bans. It advances only when a token joins
// the reply, so rejected drafts and preemption do not affect it. Guides share nothing mutable, so each may run on its
// own goroutine.
type Guide struct {
	sampler *sample.Sampler
	matcher *Matcher
	// bans is nil unless there are banned strings.
	bans       *bans
	stopTokens []int32
	at         cursor
	// optional says that the reply should continue without its constraint, rather than fail because of it.
	optional bool
	// masked holds a row of logits with only the allowed tokens.
	masked []float32
	// placer is nil unless the request has both a constraint and stop strings or stop tokens.
	placer *placer
	// generated holds the tokens that the matcher has consumed. The drafter, which is made at the first draft, catches
	// up from it.
	generated []int32
	drafter   *drafter
	style     Style
}

// cursor is a position in a reply, for both the matcher and the bans.
type cursor struct {
	Position
	tail tail
}

// NewGuide compiles a request's constraint, as [New] does. A constraint that only guards calls of non-strict tools
// never fails the request: if it exceeds a limit, the reply continues unconstrained.
func NewGuide(ctx context.Context, r *sdk.Request, limits TextLimits, vocab *Vocabulary, sampler *sample.Sampler) (*Guide, error) {
	c := r.Constraint
	g := &Guide{sampler: sampler, stopTokens: limits.StopTokens}
	g.optional = len(c.Triggers) > 0 && !c.Strict
	var err error
	if g.matcher, g.at.Position, err = New(ctx, c, r.Reasoning, vocab); err != nil && g.optional && ctx.Err() == nil {
		hclog.Default().Warn("tool calls are not held to their grammar", "id", r.ID, "error", err.Error())
		g.matcher, g.at.Position, err = New(ctx, sdk.Constraint{}, r.Reasoning, vocab)
	}
	if err != nil {
		return nil, err
	}
	if g.matcher.required {
		g.stopTokens = nil // Stop tokens could end the reply before it matches the constraint.
	}
	if len(r.Stop)+len(g.stopTokens) > 0 && g.matcher.root != nil {
		g.placer = &placer{}
	}
	if len(limits.Banned) > 0 {
		g.bans = newBans(limits.Banned, append([]string{r.Reasoning.Open, r.Reasoning.Close}, c.Triggers...), vocab)
	}
	return g, nil
}

// Next samples the reply's next token, and moves past it.
func (g *Guide) Next(row *sample.Row, history []int32) (int32, error) {
	id, err := g.next(row, history)
	if g.optional && (errors.Is(err, errTooAmbiguous) || errors.Is(err, ErrNoToken) || errors.Is(err, errNoneAllowed)) {
		hclog.Default().Warn("a tool call goes on without its grammar", "error", err.Error())
		// Calls come after the thinking, so there is no budget to keep either.
		if g.matcher, g.at.Position, err = New(context.Background(), sdk.Constraint{}, sdk.Reasoning{}, g.matcher.vocab); err == nil {
			g.optional, g.placer, g.generated, g.drafter = false, nil, nil, nil
			return g.next(row, history)
		}
	}
	return id, err
}

func (g *Guide) next(row *sample.Row, history []int32) (int32, error) {
	id, ok, err := g.pick(&g.at, row, history)
	if err != nil {
		return 0, err
	}
	next := g.at
	if ok {
		if next, ok = g.step(g.at, id); ok && g.placer != nil {
			g.placer.place(g.matcher, g.at.state, g.matcher.vocab.tokens[id].Piece)
		}
	}
	switch err := g.matcher.Commit(next.Position); {
	case err != nil:
		return 0, err
	case !ok && len(g.sampler.Allowed) > 0:
		return 0, errNoneAllowed
	case !ok && g.banning(g.at) && slices.Max(g.matcher.Mask(g.at.Position)) > 0:
		return 0, errOnlyBanned
	case !ok:
		return 0, ErrNoToken
	}
	g.at, g.generated = next, append(g.generated, id)
	return id, nil
}

// Places says which bytes of the token that [Guide.Next] last returned are inside the constrained text, for
// [sdk.Generation.AddPlaced].
func (g *Guide) Places() []sdk.Place {
	if g == nil || g.placer == nil {
		return nil
	}
	return g.placer.places
}

// Stops reports whether the token that [Guide.Next] last returned is a stop token, outside any call.
func (g *Guide) Stops(id int32) bool {
	if g == nil || !slices.Contains(g.stopTokens, id) {
		return false
	}
	places := g.Places()
	return !slices.Contains(places[max(len(places)-len(g.matcher.vocab.tokens[id].Piece), 0):], sdk.Inside)
}

// step returns the position after a token, and whether the token is allowed.
func (g *Guide) step(at cursor, id int32) (next cursor, ok bool) {
	next.Position, ok = g.matcher.Next(at.Position, id)
	var clean bool
	next.tail, clean = g.bans.after(at.tail, id)
	if only, forced := g.matcher.Forced(at.Position); forced {
		return next, ok && id == only
	}
	return next, ok && (clean || !g.banning(at))
}

// banning reports whether the banned strings apply at a position. They do not inside a tool call, whose meaning they
// would change.
func (g *Guide) banning(at cursor) bool {
	return g.bans != nil && (g.matcher.required || at.state.free())
}

// pick samples without the constraint first, and computes a mask only if that token is not allowed. The sampler's noise
// is the same both times, so an allowed token that wins among all would also have won among the allowed.
func (g *Guide) pick(at *cursor, row *sample.Row, history []int32) (int32, bool, error) {
	if id, forced := g.matcher.Forced(at.Position); forced {
		return id, true, nil
	}
	if id, ok, err := g.sampler.PickFrom(row, history); err != nil {
		return 0, false, err
	} else if ok {
		if _, allowed := g.step(*at, id); allowed {
			return id, true, nil
		}
		// The model wants to end its reply while it still owes an answer, so end the thinking instead.
		if at.state.stage.phase == thinking && g.matcher.vocab.tokens[id].End {
			if at.forced = g.matcher.closeThinking(at.Position); len(at.forced) > 0 {
				return at.forced[0], true, nil
			}
		}
	}
	logits, err := row.Whole()
	if err != nil {
		return 0, false, err
	}
	if g.masked == nil {
		g.masked = make([]float32, len(logits))
	}
	g.mask(*at).Apply(g.masked, logits)
	if id, ok := g.sampler.Pick(g.masked, history); ok {
		return id, true, nil
	}
	// The constraint overrides a request's ban of a token, such as that of logit_bias, but not the model's suppressed
	// tokens.
	for _, id := range g.sampler.Suppressed {
		g.masked[id] = float32(math.Inf(-1))
	}
	if len(g.sampler.Allowed) > 0 {
		g.keepAllowed()
	}
	if best := sample.Top(nil, g.masked, 1); len(best) > 0 {
		return best[0].ID, true, nil
	}
	return 0, false, nil
}

// keepAllowed leaves in the masked row only the sampler's allowed tokens, and those that end a reply.
func (g *Guide) keepAllowed() {
	allowed := emptyMask(len(g.masked))
	for _, id := range g.sampler.Allowed {
		allowed.add(id)
	}
	for id, token := range g.matcher.vocab.tokens {
		if !allowed.has(int32(id)) && !token.End {
			g.masked[id] = float32(math.Inf(-1))
		}
	}
}

func (g *Guide) mask(at cursor) Mask {
	mask := g.matcher.Mask(at.Position)
	if g.banning(at) {
		mask = slices.Clone(mask)
		for i, word := range g.bans.mask(at.tail) {
			mask[i] &= word
		}
	}
	return mask
}
