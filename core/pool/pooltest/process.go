package pooltest

import (
	"context"
	"errors"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// process stands for one child process of an [Engine], and is also the Backend that the process opens.
type process struct {
	engine *Engine
	env    []string
	alive  context.Context
	kill   context.CancelFunc
}

func (p *process) Lost() <-chan struct{}      { return p.alive.Done() }
func (p *process) Ping(context.Context) error { return nil }

func (p *process) Kill() string {
	p.kill()
	return "signal: killed"
}

// call runs f as a call to a real process would run: f's context ends with the process, and its error is typed.
func call[T any](ctx context.Context, p *process, f func(context.Context) (T, error)) (answer T, err error) {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.alive, cancel)()
	if p.alive.Err() == nil {
		answer, err = f(inner)
	}
	_, relaunch := errors.AsType[*sdk.Relaunch](err)
	switch {
	case p.alive.Err() != nil:
		return *new(T), sdk.Errorf(sdk.Crashed, "the engine's process ended unexpectedly")
	case err == nil || relaunch:
		return answer, err
	case ctx.Err() != nil:
		return answer, ctx.Err()
	}
	return answer, sdk.AsError(err)
}

// callHook runs a hook that may be nil.
func callHook[T any](ctx context.Context, p *process, hook func(context.Context, T) error, argument T) error {
	_, err := call(ctx, p, func(ctx context.Context) (_ any, err error) {
		if hook != nil {
			err = hook(ctx, argument)
		}
		return nil, err
	})
	return err
}

func (p *process) inspect(ctx context.Context, spec sdk.ModelSpec) (sdk.Info, error) {
	return p.Info(), callHook(ctx, p, p.engine.OnInspect, spec)
}

func (p *process) prepare(ctx context.Context, r sdk.OpenRequest) error {
	return callHook(ctx, p, p.engine.OnPrepare, r)
}

func (p *process) open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	p.engine.mu.Lock()
	p.engine.loads++
	p.engine.mu.Unlock()
	return p, callHook(ctx, p, p.engine.OnOpen, r)
}

func (p *process) Info() sdk.Info                           { return p.engine.Info }
func (p *process) Close(context.Context) error              { return nil }
func (p *process) LimitCache(context.Context, int64) error  { return nil }
func (p *process) Stats(context.Context) (sdk.Stats, error) { return p.engine.Stats, nil }

func (p *process) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	return p.generate(ctx, r, false, emit)
}

func (p *process) Score(ctx context.Context, r *sdk.Request, _ sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	return p.generate(ctx, r, true, emit)
}

func (p *process) generate(ctx context.Context, r *sdk.Request, score bool, emit func(sdk.Event) error) (sdk.Result, error) {
	return call(ctx, p, func(ctx context.Context) (sdk.Result, error) {
		if p.engine.Generate != nil && !score {
			return p.engine.Generate(ctx, r, emit)
		}
		script, ids := p.engine.receive(r), p.engine.tokenize(promptOf(r))
		c := &Call{Generation: sdk.NewGeneration(r, emit), Request: r, Emit: emit, process: p}
		c.Admit(len(ids), sdk.Some(0), p.Info().Context)
		c.Begin()
		for i := 1; score && i < len(ids) && !c.Done(); i++ {
			if err := emit(sdk.Scored{ID: ids[i], Logprob: Logprob}); err != nil {
				return sdk.Result{}, err
			}
		}
		for i := 0; !c.Done() && ctx.Err() == nil && p.alive.Err() == nil; i++ {
			if i == len(script) {
				c.End()
			} else if err := script[i](ctx, c); err != nil {
				return sdk.Result{}, err
			}
		}
		return c.Result()
	})
}

func (p *process) Tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	return call(ctx, p, func(context.Context) ([]int32, error) { return p.engine.tokenize(prompt), nil })
}

func (p *process) Detokenize(ctx context.Context, ids []int32) ([][]byte, error) {
	return call(ctx, p, func(context.Context) ([][]byte, error) { return p.engine.detokenize(ids) })
}

func (p *process) Embed(ctx context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	return call(ctx, p, func(ctx context.Context) (e sdk.Embeddings, _ error) {
		if p.engine.Embed != nil {
			return p.engine.Embed(ctx, r)
		}
		for _, input := range r.Inputs {
			tokens := len(p.engine.tokenize(sdk.Prompt{input}))
			e.Vectors = append(e.Vectors, []float32{float32(tokens), 1, 2, 3})
			e.Usage.Prompt += tokens
		}
		return e, nil
	})
}

func (p *process) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	return call(ctx, p, func(ctx context.Context) (ranking sdk.Ranking, _ error) {
		if p.engine.Rerank != nil {
			return p.engine.Rerank(ctx, r)
		}
		for _, document := range r.Documents {
			ranking.Scores = append(ranking.Scores, float32(strings.Count(document, r.Query)))
			ranking.Usage.Prompt += len(r.Query) + len(document)
		}
		return ranking, nil
	})
}
