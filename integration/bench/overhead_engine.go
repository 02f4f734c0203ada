package main

import (
	"context"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// serveFreeEngine is an engine that loads at once, and replies with 8 tokens at once. If the prompt has the word
// HOLD, it sends one token and keeps the stream open until its client leaves.
func serveFreeEngine() {
	sdk.Serve(sdk.Plugin{
		Name:    "free",
		Inspect: func(context.Context, sdk.ModelSpec) (sdk.Info, error) { return free{}.Info(), nil },
		Open:    func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return free{}, nil },
	})
}

const freeContext = 4096

type free struct{}

func (free) Info() sdk.Info {
	return sdk.Info{
		Context: freeContext, Parallel: 1024, RAM: sdk.Some[int64](1 << 20),
		ChatTemplate: "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}<assistant>",
	}
}

func (free) Close(context.Context) error { return nil }

func (free) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g, size, hold := sdk.NewGeneration(r, emit), 0, false
	for _, part := range r.Prompt {
		size, hold = size+len(part.Text), hold || strings.Contains(part.Text, "HOLD")
	}
	g.Admit(size/4+1, sdk.Some(0), freeContext)
	for range 8 {
		if g.Add(sdk.Token{}, []byte(" tick")); g.Done() {
			return g.Result()
		} else if hold {
			<-ctx.Done()
			return g.Result()
		}
	}
	g.End()
	return g.Result()
}
