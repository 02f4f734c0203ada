package backendtest_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

type (
	emitter   = func(sdk.Event) error
	generator = func(context.Context, *sdk.Request, emitter) (sdk.Result, error)
)

// variant is the toy with some of what it does changed. Each hook may be nil.
type variant struct {
	*toy
	start   func()
	plugin  func(*sdk.Plugin)
	info    func(*sdk.Info)
	request func(*sdk.Request)
	event   func(sdk.Event) []sdk.Event
	result  func(*sdk.Request, *sdk.Result)
	err     func(error) error
	around  func(generator) generator
	// backend replaces other methods.
	backend func(*variant) sdk.Backend
	delay   time.Duration
}

func (v *variant) serve() {
	v.toy = &toy{delay: cmp.Or(v.delay, 2*time.Millisecond)}
	if v.start != nil {
		v.start()
	}
	p := toyPlugin(v)
	if v.backend != nil {
		p = toyPlugin(v.backend(v))
	}
	if v.plugin != nil {
		v.plugin(&p)
	}
	sdk.Serve(p)
}

func toyPlugin(b sdk.Backend) sdk.Plugin {
	abilities := b.Info().Abilities
	abilities.Tokenizer, abilities.Scorer, abilities.Stats, abilities.Embedder, abilities.Reranker = true, true, true, true, true
	return sdk.Plugin{
		Name: "toy", Version: "1", Abilities: abilities,
		Open: func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return b, nil },
	}
}

func (v *variant) Info() sdk.Info {
	info := v.toy.Info()
	if v.info != nil {
		v.info(&info)
	}
	return info
}

func (v *variant) Generate(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
	asked, generate := *r, v.toy.Generate
	if v.request != nil {
		v.request(r)
	}
	if v.around != nil {
		generate = v.around(generate)
	}
	result, err := generate(ctx, r, func(e sdk.Event) (err error) {
		if v.event == nil {
			return emit(e)
		}
		for _, e := range v.event(e) {
			err = errors.Join(err, emit(e))
		}
		return err
	})
	if v.result != nil {
		v.result(&asked, &result)
	}
	if err != nil && v.err != nil {
		err = v.err(err)
	}
	return result, err
}

// edit changes the events of one type.
func edit[E sdk.Event](change func(*E)) func(sdk.Event) []sdk.Event {
	return func(event sdk.Event) []sdk.Event {
		if e, ok := event.(E); ok {
			change(&e)
			event = e
		}
		return []sdk.Event{event}
	}
}

// repeat sends the events of one type that many times.
func repeat[E sdk.Event](times int) func(sdk.Event) []sdk.Event {
	return func(event sdk.Event) []sdk.Event {
		if _, ok := event.(E); ok {
			return slices.Repeat([]sdk.Event{event}, times)
		}
		return []sdk.Event{event}
	}
}

func scale(d *sdk.Opt[time.Duration], factor float64) {
	*d = sdk.Some(time.Duration(float64(d.Or(0)) * factor))
}

func whenCancelled(change func(*sdk.Result) error) func(generator) generator {
	return func(generate generator) generator {
		return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
			result, err := generate(ctx, r, emit)
			if err == nil && result.Finish.Reason == sdk.FinishCancelled {
				err = change(&result)
			}
			return result, err
		}
	}
}

// stopping replaces the matching of stop strings. Given a delta's text and all so far, it says what to show.
func stopping(match func(piece, text, stop string) (shown string, matched bool)) func(generator) generator {
	return func(generate generator) generator {
		return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
			text, stop, matched := "", "\x00", false
			if len(r.Stop) > 0 {
				stop, r.Stop = r.Stop[len(r.Stop)-1], nil
			}
			result, err := generate(ctx, r, func(e sdk.Event) error {
				if d, ok := e.(sdk.Delta); ok && matched {
					return nil
				} else if ok && stop != "\x00" {
					var shown string
					text += string(d.Bytes)
					shown, matched = match(string(d.Bytes), text, stop)
					e = sdk.Delta{Bytes: []byte(shown)}
				}
				return emit(e)
			})
			if matched {
				result.Finish = sdk.Finish{Reason: sdk.FinishStop, Stop: stop}
			}
			return result, err
		}
	}
}

// whenConcurrent changes a request that has others beside it.
func whenConcurrent(change func(r *sdk.Request, first sdk.Prompt) error) func(generator) generator {
	var first atomic.Pointer[sdk.Request]
	return func(generate generator) generator {
		return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
			if other := first.Load(); first.CompareAndSwap(nil, r) {
				defer first.Store(nil)
				if len(r.Stop) == 0 && r.IgnoreEOS {
					time.Sleep(200 * time.Millisecond) // For the others to arrive.
				}
			} else if other != nil {
				if err := change(r, other.Prompt); err != nil {
					return sdk.Result{}, err
				}
			}
			return generate(ctx, r, emit)
		}
	}
}

// sharing claims FairShare, and has a queue for its two slots.
func sharing(request func(*sdk.Request)) variant {
	var gate fair.Gate
	gate.Resize(2)
	return variant{
		info: func(i *sdk.Info) { i.Abilities.FairShare = true }, request: request, delay: 5 * time.Millisecond,
		around: func(generate generator) generator {
			return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
				return gate.Generate(ctx, r, emit, func(emit emitter) (sdk.Result, error) { return generate(ctx, r, emit) })
			}
		},
	}
}

// methods is a variant whose other methods go wrong.
type methods struct {
	*variant
	wrong string
}

func wrong(how string) func(*variant) sdk.Backend {
	return func(v *variant) sdk.Backend { return methods{v, how} }
}

func (m methods) Tokenize(ctx context.Context, p sdk.Prompt) ([]int32, error) {
	if m.wrong == "forgery" && p.Text() == endSpelling {
		return []int32{endID}, nil
	}
	return m.toy.Tokenize(ctx, p)
}

func (m methods) Score(ctx context.Context, r *sdk.Request, s sdk.Scoring, emit emitter) (sdk.Result, error) {
	if m.wrong == "no scores" {
		return m.toy.Generate(ctx, r, emit)
	}
	return m.toy.Score(ctx, r, s, emit)
}

func (m methods) Embed(ctx context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	switch m.wrong {
	case "input order":
		slices.Reverse(r.Inputs)
	case "cut input":
		r.Inputs[0].Text = r.Inputs[0].Text[:min(len(r.Inputs[0].Text), toyContext)]
	}
	return m.toy.Embed(ctx, r)
}

func (m methods) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	if m.wrong == "sorted scores" {
		slices.Sort(r.Documents)
	}
	return m.toy.Rerank(ctx, r)
}

func (m methods) Stats(ctx context.Context) (sdk.Stats, error) {
	if m.wrong == "stats" {
		return sdk.Stats{KVUsed: 2, KVCapacity: 1}, nil
	}
	return m.toy.Stats(ctx)
}

func (m methods) Close(context.Context) error {
	if m.wrong == "close" {
		return errors.New("the beads are stuck")
	}
	return nil
}

func refusingLogprobs(generate generator) generator {
	return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
		if r.Logprobs.IsSet() {
			return sdk.Result{}, sdk.Errorf(sdk.Unsupported, "no logprobs")
		}
		return generate(ctx, r, emit)
	}
}
