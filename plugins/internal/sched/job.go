package sched

import (
	"context"
	"fmt"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// job is a request inside the scheduler. While it is submitted only the loop touches it, or the one
// thread that samples for it meanwhile. The outbox is the exception.
type job struct {
	ctx      context.Context
	id       string
	tenant   string
	priority sdk.Priority
	ticket   *fair.Ticket
	kvcache.Request
	// tileData has an entry for each tile.
	tileData []any
	// cursor is where an infill's suffix begins, and otherwise 0.
	cursor   int
	scales   []float32
	logprobs sdk.Opt[int]
	sampler  *sample.Sampler
	lines    lineLimits
	// guide is nil unless the request has a constraint, a thinking budget, banned strings or stop tokens.
	guide *grammar.Guide
	gen   *sdk.Generation
	out   *outbox
	draft *draft.Request
	// fetched holds the copy of a device's row, for a thread other than the loop's.
	fetched []float32
	// scoring is nil unless the prompt is to be scored, and unscored counts the tokens that still are.
	scoring  *sdk.Scoring
	unscored int

	admitted bool
	// paused is when the job was preempted, until it goes on.
	paused sdk.Opt[time.Time]
	// reached is the most tokens that the job had computed when it lost its sequence.
	reached int
	// following is set while the job waits for another to compute their common prefix.
	following bool
	// outOfTurn says that the job was admitted past one that lacked space.
	outOfTurn bool
	// passedOver counts the prompt tokens computed for others while this job had some left.
	passedOver int
	// served is the length of the job's time slices.
	served time.Duration
}

func (s *Scheduler) newJob(ctx context.Context, r *sdk.Request, scoring *sdk.Scoring) (*job, error) {
	j := &job{ctx: ctx, id: r.ID, tenant: r.Tenant, priority: r.Priority, logprobs: r.Logprobs, out: &outbox{ready: make(chan struct{}, 1)}}
	j.gen = sdk.NewGeneration(r, j.out.put)
	j.Arrived = time.Now()
	p, settings, err := s.readParams(r)
	if err != nil {
		return nil, err
	}
	if j.scales, err = adapterScales(r.Adapters, s.limits.Adapters); err != nil {
		return nil, err
	}
	j.Scope = kvcache.Scope{Client: r.CacheScope, Adapters: fmt.Sprint(j.scales)}
	prompt, err := s.tokenize(ctx, r, p.Truncation)
	if err != nil {
		return nil, err
	}
	j.setPrompt(prompt)
	s.findCursor(j)
	if scoring != nil && len(j.Tiles) > 0 {
		return nil, sdk.Errorf(sdk.Unsupported, "a prompt with an image cannot be scored")
	}
	j.sampler, j.lines = sample.New(settings, j.PromptLen), p.lineLimits
	if r.Constraint.Kind != sdk.Unconstrained || r.Reasoning.Budget.IsSet() || len(p.BannedStrings)+len(p.StopTokens) > 0 {
		prose := grammar.Prose{Banned: p.BannedStrings, StopTokens: p.StopTokens}
		if j.guide, err = grammar.NewGuide(ctx, r, prose, s.vocab.ForGrammars(), j.sampler); err != nil {
			return nil, err
		}
	}
	if j.scoring = scoring; scoring != nil {
		j.unscored = j.PromptLen - 1
	}
	if p.CachePrompt {
		j.Reusable = j.firstRow()
	}
	reply := draft.Reply{Target: &j.Request, Sampler: j.sampler, Guide: j.guide, Room: j.gen.Room, MaxGuesses: min(p.MaxDraft, s.limits.ofCache().MostGuesses())}
	// A reply's first token and its last are never guessed. So scoring indexes nothing, and pushes no scope's replies out.
	if limit, ok := r.MaxTokens.Get(); ok && limit <= 2 {
		reply.MaxGuesses = 0
	}
	reply.Sources = draft.Sources{NGram: s.config.NGram, Reuse: p.CachePrompt, Ends: s.vocab.Ends()}
	if r.Prediction != "" && reply.MaxGuesses > 0 {
		reply.Sources.Prediction = s.vocab.Encode(r.Prediction)
	}
	j.draft = draft.NewRequest(reply)
	j.gen.Prepared()
	return j, nil
}

func (s *Scheduler) tokenize(ctx context.Context, r *sdk.Request, t vocab.Truncation) (_ vocab.Input, err error) {
	prompt, room := r.Prompt, s.config.Context-r.MaxTokens.Or(1)
	if room < 1 {
		room = s.config.Context - 1 // A limit that can never be met is no reason to drop the whole prompt.
	}
	// What is still past the context after the cut is refused, so there is no need to cut it.
	if limit := t.Limit(room); limit > 0 && limit <= s.config.Context {
		if prompt, err = s.vocab.Truncate(ctx, prompt, t, limit); err != nil {
			return vocab.Input{}, err
		}
	}
	return s.vocab.TokenizeWithin(ctx, prompt, s.config.Context)
}

// Ticket implements [fair.Holder].
func (j *job) Ticket() *fair.Ticket { return j.ticket }

func (j *job) decoding() bool { return len(j.Pending()) == 1 }
