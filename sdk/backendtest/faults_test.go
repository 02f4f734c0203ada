package backendtest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tacho/tacho/sdk"
)

// fault is a broken engine, the one check that must fail on it, and what that must say.
type fault struct {
	check, says string
	variant
}

var faults = map[string]fault{
	"fails to open": {"open", "in Open: no beads", variant{plugin: func(p *sdk.Plugin) {
		p.Open = func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return nil, errors.New("no beads") }
	}}},
	"prints first":              {"open", "hello", variant{start: func() { fmt.Println("hello") }}},
	"has no version":            {"description", "a Version", variant{plugin: func(p *sdk.Plugin) { p.Version = "" }}},
	"hides an ability":          {"description", "ability Scorer", variant{plugin: func(p *sdk.Plugin) { p.Abilities.Scorer = false }}},
	"has its bandwidth in GB/s": {"description", "bytes a second", variant{info: func(i *sdk.Info) { i.Bandwidth = sdk.Some[int64](20) }}},
	"crashes":                   {"generate", "(?s)exit status 2.*panic: out of beads", variant{request: func(*sdk.Request) { panic("out of beads") }}},
	"hangs":                     {"generate", "had not finished after", variant{request: func(*sdk.Request) { time.Sleep(time.Hour) }}},

	"takes a limit of 0 for none": {"max-tokens", "0 is a limit", variant{request: func(r *sdk.Request) {
		r.MaxTokens = sdk.Some(cmp.Or(r.MaxTokens.Or(0), 100))
	}}},
	"is one past the limit": {"max-tokens", "past its limit", variant{request: func(r *sdk.Request) {
		if n := r.MaxTokens.Or(0); n > 0 {
			r.MaxTokens = sdk.Some(n + 1)
		}
	}}},
	"refuses a limit past the context": {"context", "a prompt that fits must be answered", variant{around: func(generate generator) generator {
		return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
			if size := len(r.Prompt.Text()); size > toyContext-20 {
				return sdk.Result{}, sdk.ContextLengthError(size+r.MaxTokens.Or(0), toyContext)
			}
			return generate(ctx, r, emit)
		}
	}}},
	"runs past the context": {"context", "where the context ends", variant{info: func(i *sdk.Info) { i.Context -= 10 }}},

	"ignores stops": {"stops", "holds the stop string", variant{request: func(r *sdk.Request) { r.Stop = nil }}},
	"looks for stops in each token alone": {"stops", "even if it spans tokens", variant{around: stopping(func(piece, _, stop string) (string, bool) {
		shown, _, matched := strings.Cut(piece, stop)
		return shown, matched
	})}},
	"shows the start of a stop": {"stops", "Hold back text", variant{around: stopping(func(piece, text, stop string) (string, bool) {
		before, _, matched := strings.Cut(text, stop)
		return before[min(len(text)-len(piece), len(before)):], matched
	})}},
	"calls a stop EOS": {"stops", "should be FinishStop", variant{result: func(_ *sdk.Request, r *sdk.Result) {
		if r.Finish.Reason == sdk.FinishStop {
			r.Finish = sdk.Finish{Reason: sdk.FinishEOS}
		}
	}, event: edit(func(d *sdk.Delta) { d.Tokens[len(d.Tokens)-1].Control = true })}}, // Or the counts would be wrong too.
	"loses what it held back": {"stops", "Send what is held back", variant{around: func(generate generator) generator {
		return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
			return generate(ctx, r, func(e sdk.Event) error {
				if d, ok := e.(sdk.Delta); ok && len(r.Stop) == 1 && d.Usage.Completion == r.MaxTokens.Or(0) {
					e = sdk.Delta{Tokens: make([]sdk.Token, len(d.Tokens))}
				}
				return emit(e)
			})
		}
	}}},

	"ignores cancellation": {"cancellation", "went on for", variant{around: func(generate generator) generator {
		return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
			return generate(context.WithoutCancel(ctx), r, emit)
		}
	}, delay: 4 * time.Millisecond}},
	"fails when cancelled": {"cancellation", "and no error", variant{around: whenCancelled(func(*sdk.Result) error { return context.Canceled })}},
	"calls a cancellation EOS": {"cancellation", "should end with FinishCancelled", variant{around: whenCancelled(func(r *sdk.Result) error {
		r.Finish.Reason, r.Usage.Completion, r.Timings.DecodeTokens = sdk.FinishEOS, r.Usage.Completion+1, r.Usage.Completion
		return nil
	})}},

	"serves one at a time": {"concurrency", "should wait, or get Overloaded", variant{around: whenConcurrent(func(*sdk.Request, sdk.Prompt) error {
		return errors.New("busy")
	})}},
	"shares a prompt": {"concurrency", "state apart", variant{around: whenConcurrent(func(r *sdk.Request, first sdk.Prompt) error {
		r.Prompt = first
		return nil
	}), result: func(_ *sdk.Request, r *sdk.Result) { r.Usage, r.Timings.DecodeTokens = sdk.Usage{}, 0 }}},
	"has one cache for all": {"cache-scopes", "part of the cache's key", variant{request: func(r *sdk.Request) { r.CacheScope = "" }}},

	"has untyped errors": {"errors", "kind ContextLength, not Internal", variant{err: func(err error) error {
		if sdk.AsError(err).Kind == sdk.ContextLength {
			return errors.New("too long")
		}
		return err
	}}},
	"cuts a long prompt": {"errors", "was accepted", variant{request: func(r *sdk.Request) {
		last := &r.Prompt[len(r.Prompt)-1]
		last.Text = last.Text[:min(len(last.Text), toyContext-2)]
	}}},
	"blames itself for a bad source": {"errors", "kind Invalid, not Internal", variant{plugin: func(p *sdk.Plugin) {
		p.Inspect = func(_ context.Context, m sdk.ModelSpec) (sdk.Info, error) {
			_, err := os.Stat(m.Source.Path + "/toy_test.go")
			return sdk.Info{}, err
		}
	}}},

	"finds control tokens in text": {"tokenizer", "forge a turn", variant{backend: wrong("forgery")}},
	"adds BOS to ids": {"token-prompts", "counted as 4", variant{request: func(r *sdk.Request) {
		if r.Prompt[0].Tokens != nil {
			r.Prompt = append(sdk.Prompt{{Control: endSpelling}}, r.Prompt...)
		}
	}}},
	"gives logits for logprobs": {"logprobs", "logarithms of the softmax", variant{event: edit(func(d *sdk.Delta) {
		for i := range d.Tokens[0].Top {
			d.Tokens[0].Top[i].Logprob += 10
		}
	})}},
	"ignores the bias": {"logit-bias", "had a bias of 100", variant{request: func(r *sdk.Request) { r.Sampling.LogitBias = nil }}},
	"ends despite IgnoreEOS": {"ignore-eos", "run to its limit", variant{request: func(r *sdk.Request) {
		r.IgnoreEOS = r.IgnoreEOS && r.Sampling.LogitBias == nil
	}}},
	"ignores constraints":      {"constraints", "does not meet", variant{request: func(r *sdk.Request) { r.Constraint = sdk.Constraint{} }}},
	"refuses what it declares": {"logprobs", "failed with Unsupported", variant{around: refusingLogprobs}},
	"stops inside a language": {"call-constraints", "inside its constraint's language", variant{request: func(r *sdk.Request) {
		if r.Constraint.Kind != sdk.Unconstrained && r.Stop != nil {
			r.Constraint, r.Sampling.LogitBias = sdk.Constraint{}, map[int32]float64{'x': 100}
		}
	}}},
	"drops images": {"images", "dropped", variant{request: func(r *sdk.Request) {
		r.Prompt = slices.DeleteFunc(r.Prompt, func(p sdk.Part) bool { return p.Image != nil })
	}}},
	"caches across adapters": {"adapters", "reused", variant{request: func(r *sdk.Request) { r.Adapters = nil }}},
	"scores nothing":         {"scorer", "got 0 Scored", variant{backend: wrong("no scores")}},
	"mixes up inputs":        {"embedder", "in order", variant{backend: wrong("input order")}},
	"cuts a long input":      {"embedder", "was accepted", variant{backend: wrong("cut input")}},
	"sorts its scores":       {"reranker", "documents' order", variant{backend: wrong("sorted scores")}},
	"overfills its cache":    {"stats", "cannot hold", variant{backend: wrong("stats")}},
	"has one queue for all":  {"fair-share", "second tenant waited", sharing(func(r *sdk.Request) { r.Tenant = "" })},

	"never starts":    {"events", "Emit Started once", variant{event: repeat[sdk.Started](0)}},
	"starts twice":    {"events", "Emit Started once", variant{event: repeat[sdk.Started](2)}},
	"has a wrong Len": {"events", "Len adds up to", variant{event: edit(func(d *sdk.Delta) { d.Tokens[0].Len-- })}},

	"accepts more than it drafts":   {"counts", "accepted tokens is more", variant{result: func(_ *sdk.Request, r *sdk.Result) { r.Usage.Accepted = 1 }}},
	"miscounts its drafts' sources": {"counts", "counts by source", variant{result: func(_ *sdk.Request, r *sdk.Result) { r.Usage.AcceptedFrom.MTP = 1 }}},
	"drafts from another scope": {"cache-scopes", "earlier replies", variant{result: func(_ *sdk.Request, r *sdk.Result) {
		r.Usage.Drafted, r.Usage.Accepted, r.Usage.AcceptedFrom.History = 1, 1, 1
	}}},
	"changes its count": {"counts", "Started has", variant{event: edit(func(s *sdk.Started) { s.Prompt++ })}},
	"does not count EOS": {"counts", "the one that ended the reply", variant{result: func(_ *sdk.Request, r *sdk.Result) {
		if r.Finish.Reason == sdk.FinishEOS {
			r.Usage.Completion--
		}
	}}},
	"has no decode count": {"counts", "DecodeTokens is 0", variant{result: func(_ *sdk.Request, r *sdk.Result) { r.Timings.DecodeTokens = 0 }}},

	"has durations too long": {"durations", "add up to more", variant{result: func(_ *sdk.Request, r *sdk.Result) { scale(&r.Timings.Decode, 1000) }}},
	"counts decoding as prefill": {"durations", "should end with the first token", variant{result: func(_ *sdk.Request, r *sdk.Result) {
		r.Timings.Prefill, r.Timings.Decode = sdk.Some(r.Timings.Prefill.Or(0)+r.Timings.Decode.Or(0)), sdk.Opt[time.Duration]{}
	}, delay: 20 * time.Millisecond}},
	"has durations too short": {"durations", "Decode is too short", variant{result: func(_ *sdk.Request, r *sdk.Result) {
		scale(&r.Timings.Decode, 0.001)
	}, delay: 25 * time.Millisecond}},

	"counts a wait twice": {"waits", "parts of a queue time", variant{result: func(_ *sdk.Request, r *sdk.Result) {
		r.Timings.Prefix = r.Timings.Queue
	}}},
	"has a pause before the token that ends it": {"waits", "parts of a decode time", variant{event: edit(func(d *sdk.Delta) {
		d.Timings.Preempted = sdk.Some(d.Timings.Decode.Or(0) + time.Millisecond)
	})}},
	"has a batch of tokens":  {"waits", "Count requests", variant{result: func(_ *sdk.Request, r *sdk.Result) { r.Timings.BatchSize = sdk.Some(3.0) }}},
	"has a share of nothing": {"waits", "give that too", variant{info: func(i *sdk.Info) { i.Bandwidth = sdk.Opt[int64]{} }}},

	"fails to close":    {"close", "stuck", variant{backend: wrong("close")}},
	"outlives its host": {"exit-with-host", "still ran", variant{start: func() { _ = os.Unsetenv("TACHO_LIFELINE_FD") }}},
}
