// Package output turns a request's logits into its reply, for the native engines. It scores the prompt if that was asked
// for, samples tokens, verifies draft tokens, and reports log probabilities. Start at [Processor.Process].
//
// Scoring is generating with more events: the prompt's tokens are scored from the prefill's own rows of logits. So a
// request that echoes its prompt is one call, with one set of usage and timings.
package output

import (
	"context"
	"time"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/params"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

var errAllBanned = &sdk.Error{
	Kind: sdk.Invalid, Param: "allowed_token_ids", Message: "allowed_token_ids: each of these tokens is banned",
}

// Config connects a [Processor] to the rest of its request.
type Config struct {
	// Sequence holds the prompt. The processor appends the reply's tokens to it.
	Sequence *kvcache.Request
	Vocab    *vocab.Vocab
	// Scoring is nil unless the prompt is to be scored.
	Scoring *sdk.Scoring
	// Generation gets the reply's tokens, and Emit the prompt's scores.
	Generation *sdk.Generation
	Emit       func(sdk.Event) error
	Now        func() time.Time
}

// Processor makes the output of one request. Processors share nothing mutable, so each may run on its own goroutine.
type Processor struct {
	Config
	Sampler *sample.Sampler
	// Guide is nil unless the request has a constraint, a thinking budget, banned strings or stop tokens.
	Guide *grammar.Guide

	// alternatives is how many of the likeliest tokens to report. It is unset if the request wants no log probabilities.
	alternatives sdk.Opt[int]
	lines        lineCutter
	// unscored counts the prompt's tokens that have yet to be scored.
	unscored int
}

// New returns a request's processor. It compiles the request's constraint, which can be slow.
func New(ctx context.Context, r *sdk.Request, settings params.Params, config Config) (_ *Processor, err error) {
	promptLen := config.Sequence.PromptLen
	p := &Processor{
		Config: config, Sampler: sample.New(settings.Sampling, promptLen),
		alternatives: r.Logprobs, lines: lineCutter{LineLimits: settings.LineLimits},
	}
	if p.Scoring != nil {
		if len(p.Sequence.Tiles) > 0 {
			return nil, sdk.Errorf(sdk.Unsupported, "a prompt with an image cannot be scored")
		}
		p.unscored = promptLen - 1
	}
	limits := grammar.TextLimits{Banned: settings.BannedStrings, StopTokens: settings.StopTokens}
	if r.Constraint.Kind != sdk.Unconstrained || r.Reasoning.Budget.IsSet() || len(limits.Banned)+len(limits.StopTokens) > 0 {
		if p.Guide, err = grammar.NewGuide(ctx, r, limits, p.Vocab.ForGrammars(), p.Sampler); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Process takes the tokens that a step computed for the request, and the logits after the last of them, from
// [Processor.FirstRow] on. It returns how many tokens it added to the reply. source says where the ith draft token came from.
func (p *Processor) Process(tokens []int32, rows []sample.Row, source func(i int) sdk.DraftSource) (sampled int, err error) {
	if rows, err = p.score(rows); len(rows) == 0 {
		return 0, err
	}
	before := len(p.Sequence.Tokens)
	err = p.verify(tokens[len(tokens)-len(rows)+1:], source, rows)
	return len(p.Sequence.Tokens) - before, err
}

// verify samples from each row as if there were no draft, and accepts a draft token if it equals the sampled one. It stops
// at the first rejection. So a draft changes neither the reply's distribution nor, given a seed, the reply.
func (p *Processor) verify(draft []int32, source func(int) sdk.DraftSource, rows []sample.Row) error {
	for i := range rows {
		id, err := p.pick(&rows[i])
		if err != nil {
			return err
		}
		accepted := i < len(draft) && draft[i] == id
		if i < len(draft) {
			p.Generation.DraftedFrom(source(i), accepted)
		}
		if err := p.appendToken(id, &rows[i]); err != nil || p.Generation.Done() {
			return err
		}
		if !accepted {
			for range len(draft) - i - 1 {
				p.Generation.Drafted(false)
			}
			return nil
		}
	}
	return nil
}

// appendToken adds a sampled token to the reply.
func (p *Processor) appendToken(id int32, row *sample.Row) (err error) {
	p.Sequence.Tokens = append(p.Sequence.Tokens, id)
	entry := p.Vocab.Token(id)
	if entry.End = entry.End || p.Guide.Stops(id); entry.End && p.Scoring == nil {
		p.Generation.End()
		return nil
	}
	token := sdk.Token{ID: id, Control: entry.Control}
	if alternatives, ok := p.alternatives.Get(); ok {
		if token.Logprob, token.Top, err = p.logprobs(row, id, alternatives); err != nil {
			return err
		}
	}
	if entry.End {
		p.Generation.EndWith(token, []byte(entry.Piece))
		return nil
	}
	kept, last := p.lines.cut(entry.Piece, p.Now)
	if last {
		p.Generation.Limit(1)
	}
	places := p.Guide.Places()
	p.Generation.AddPlaced(token, []byte(kept), places[:max(len(places)-len(entry.Piece)+len(kept), 0)])
	return nil
}

// pick samples the reply's next token.
func (p *Processor) pick(row *sample.Row) (int32, error) {
	if p.Guide != nil {
		return p.Guide.Next(row, p.Sequence.Tokens)
	}
	if id, ok, err := p.Sampler.PickFrom(row, p.Sequence.Tokens); ok || err != nil {
		return id, err
	}
	if len(p.Sampler.Allowed) > 0 {
		return 0, errAllBanned
	}
	return 0, sdk.Errorf(sdk.Internal, "no token can be sampled: every logit is banned or not a number")
}
