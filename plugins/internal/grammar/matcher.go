package grammar

import (
	"context"
	"fmt"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/sdk"
)

const (
	// Every step waits for its matchers, so their work is limited by fuel, in units of about 100 ns. It is a token
	// bucket: each generated token adds fuelPerToken, up to maxFuel, which is a reserve for the hard positions.
	maxFuel      = 1_000_000
	fuelPerToken = 40_000
	// Past maxCacheBytes a matcher drops the states that it has derived. Those that it still needs may take half of
	// that.
	maxCacheBytes = 16 << 20
)

var (
	errTooAmbiguous = invalid("the constraint is too ambiguous: following it passes the limit of work or memory for one reply")
	// ErrNoToken is for a mask with nothing to sample, as when the vocabulary lacks a byte.
	ErrNoToken = invalid("no token of this model can continue the reply within its constraint")
)

func invalid(format string, args ...any) error {
	return &sdk.Error{Kind: sdk.Invalid, Param: sdk.ParamConstraint, Message: fmt.Sprintf(format, args...)}
}

// Matcher follows one reply. It is for one goroutine at a time.
type Matcher struct {
	grammar
	states
	vocab     *Vocabulary
	reasoning sdk.Reasoning
	// required says that the reply cannot end before it has matched the constraint.
	required bool
	// repeats says that free text, and then further matches, may follow a match.
	repeats          bool
	closer, triggers markers
	controls         map[int32]bool

	// These are derive's buffers.
	agenda      agenda
	left, rests []*state
	alike       expr.ByteSet
}

// Position is a position in a reply. It stays valid whatever is tried after it, so a rejected draft needs no undoing.
type Position struct {
	state *state
	// thinkingTokens counts the tokens of thinking.
	thinkingTokens int
	// padded is how many bytes of the white space before the closing marker the text ends with.
	padded int
	// forced holds the remaining tokens that end the thinking, when the model did not end it by itself.
	forced []int32
}

// New compiles a constraint, and returns its matcher and the start of a reply. The work is bounded, but can be
// too long for the scheduler's loop.
func New(ctx context.Context, c sdk.Constraint, r sdk.Reasoning, vocab *Vocabulary) (*Matcher, Position, error) {
	if c.Kind == sdk.Unconstrained {
		c = sdk.Constraint{}
	}
	g, err := vocab.grammars.compile(ctx, c, r, vocab)
	if err != nil {
		return nil, Position{}, err
	}
	m := &Matcher{
		grammar: g, states: newStates(), vocab: vocab, reasoning: r, required: g.root != nil && len(c.Triggers) == 0,
		repeats: c.Repeats && len(c.Triggers) > 0, closer: newMarkers(r.Close), triggers: newMarkers(c.Triggers...), controls: map[int32]bool{},
	}
	for _, spelling := range c.Controls {
		if id, ok := vocab.controls[spelling]; ok {
			m.controls[id] = true
		}
	}
	m.fuel = maxFuel / 2
	for _, trigger := range c.Triggers {
		if m.feed(m.push(m.root, 0, m.done), trigger) == m.dead && m.fuel >= 0 {
			err = invalid("no text that meets the constraint begins with its trigger %q", trigger)
		}
	}
	if err != nil {
		return nil, Position{}, err
	}
	m.fuel = maxFuel
	start := Position{state: m.start()}
	return m, start, m.Commit(start)
}

// fresh returns a matcher of the same constraint, with no derived states.
func (m *Matcher) fresh() *Matcher {
	return &Matcher{
		grammar: m.grammar, states: newStates(), vocab: m.vocab, reasoning: m.reasoning, required: m.required,
		repeats: m.repeats, closer: m.closer, triggers: m.triggers, controls: m.controls,
	}
}

// Next returns the position after a token, if it is allowed.
func (m *Matcher) Next(p Position, id int32) (Position, bool) {
	p = m.spend(p, id)
	p.state = m.after(p.state, id)
	return p, p.state != m.dead
}

func (m *Matcher) after(s *state, id int32) *state {
	if m.namesTokens {
		return m.afterNamed(s, id, m.afterSpelling(s, id))
	}
	return m.afterSpelling(s, id)
}

func (m *Matcher) afterSpelling(s *state, id int32) *state {
	switch t := m.vocab.tokens[id]; {
	case t.End:
		// A grammar may include the text of the token that ends the reply.
		if s.complete || m.controls[id] && m.feed(s, t.Piece).complete {
			return m.done
		}
	case s.free():
		return m.feed(s, t.Piece)
	case t.Piece == "":
	case !t.Control || m.controls[id]:
		return m.feed(s, t.Piece)
	case s.stage.phase == opening && strings.HasPrefix(m.reasoning.Open[len(s.stage.held):], t.Piece):
		return m.opened(s.stage.held+t.Piece, m.dead)
	}
	return m.dead
}

// Commit records that the reply has reached a position, and adds fuel. An error means that the matcher ran out of fuel
// since the last call, and so may have refused tokens wrongly, or that it is out of memory.
func (m *Matcher) Commit(p Position) error {
	if m.fuel < 0 {
		return errTooAmbiguous
	}
	m.fuel = min(m.fuel+fuelPerToken, maxFuel)
	if m.bytes > maxCacheBytes {
		if m.sweep(p.state); m.bytes > maxCacheBytes/2 {
			return errTooAmbiguous
		}
	}
	return nil
}
