package pooltest

import (
	"context"
	"sync"

	"github.com/tacho/tacho/sdk"
)

// Step is one step of a scripted reply. The engine admits the request, runs the steps until the reply is done or
// cancelled, and then samples the end-of-generation token. A step's error fails the request.
// A test may write steps of its own, for example to answer according to the request.
type Step func(context.Context, *Call) error

// Call is a request that a fake engine is answering.
type Call struct {
	*sdk.Generation
	Request *sdk.Request
	// Emit sends an event that the Generation does not count.
	Emit func(sdk.Event) error

	process *process
}

// Logprob is the log probability of every token, for a request that asks for it.
const Logprob = -0.5

// Text emits each piece as one token. A piece that spells a control token is that token.
func Text(pieces ...string) Step {
	return func(_ context.Context, c *Call) error {
		for _, piece := range pieces {
			token := c.process.engine.token(piece)
			if top, asked := c.Request.Logprobs.Get(); asked {
				if token.Logprob = Logprob; top > 0 {
					token.Top = []sdk.Candidate{{ID: token.ID, Bytes: []byte(piece), Logprob: Logprob}}
				}
			}
			c.Add(token, []byte(piece))
		}
		return nil
	}
}

// Emit sends an event as it is, such as a Delta with the reasoning or calls of an engine that has the Chat ability.
func Emit(event sdk.Event) Step {
	return func(_ context.Context, c *Call) error { return c.Emit(event) }
}

// Fail ends the request with err.
func Fail(err error) Step {
	return func(context.Context, *Call) error { return err }
}

// Crash ends the engine's process in the middle of the request.
func Crash() Step {
	return func(_ context.Context, c *Call) error {
		c.process.Kill()
		return nil
	}
}

// Hold pauses the reply until the gate opens or the request is cancelled.
func Hold(gate *Gate) Step {
	return func(ctx context.Context, _ *Call) error {
		_ = gate.Wait(ctx) // A cancelled reply ends without an error.
		return nil
	}
}

// Gate holds up replies or loads until the test opens it.
type Gate struct {
	// Reached receives one value for each call that comes to the gate.
	Reached chan struct{}
	// Open lets all calls pass, now and later. It may be called more than once.
	Open func()

	opened chan struct{}
}

// NewGate returns a closed gate.
func NewGate() *Gate {
	// The buffer takes no memory, and spares a test from reading what it does not wait for.
	g := &Gate{Reached: make(chan struct{}, 1<<30), opened: make(chan struct{})}
	g.Open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

// Wait returns nil once the gate is open, or the error of ctx.
func (g *Gate) Wait(ctx context.Context) error {
	g.Reached <- struct{}{}
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
