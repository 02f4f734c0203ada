package sched

import (
	"context"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

const maxPenaltyWindow = 1 << 20

// Params are the request keys that the scheduler reads, for an engine's [sdk.Plugin].
var Params = sdk.Schema{
	{
		Name: "repeat_last_n", Type: sdk.TypeInt, Min: sdk.Some(-1.0), Max: sdk.Some[float64](maxPenaltyWindow),
		Doc: "How many of the latest tokens repeat_penalty looks at; -1 is all. Default 64.",
	},
	{Name: "cache_prompt", Type: sdk.TypeBool, Doc: "False computes the whole prompt anew. Default true."},
	{
		Name: "max_draft", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some(1024.0),
		Doc: "The most draft tokens in one step; 0 turns speculation off. Default: as many as pay.",
	},
}

type params struct {
	RepeatLastN int  `json:"repeat_last_n"`
	CachePrompt bool `json:"cache_prompt"`
	MaxDraft    int  `json:"max_draft"`
}

// job is a request inside the scheduler. While it is submitted only the loop touches it, apart from the outbox.
type job struct {
	ctx context.Context
	// tokens is the prompt and then the reply so far.
	tokens    []int32
	promptLen int
	scope     string
	reuse     bool
	logprobs  sdk.Opt[int]
	sampler   *sample.Sampler
	books     *sdk.Generation
	out       *outbox
	speculation
	// scoring is nil unless the prompt is to be scored, and unscored counts the tokens that still are.
	scoring  *sdk.Scoring
	unscored int

	// slot is set while the job runs.
	slot     *slot
	admitted bool
	// following is set while the job waits for another to compute their common prefix.
	following bool
	// passedOver counts the prompt tokens computed for others while this job had some left.
	passedOver int
}

func (s *Scheduler) newJob(ctx context.Context, r *sdk.Request, scoring *sdk.Scoring) (*job, error) {
	j := &job{ctx: ctx, scope: r.CacheScope, logprobs: r.Logprobs, out: &outbox{ready: make(chan struct{}, 1)}}
	j.books = sdk.NewGeneration(r, j.out.put)
	settings := sample.Resolve(r.Sampling, s.config.Sampling)
	p := params{RepeatLastN: settings.RepeatWindow, CachePrompt: true, MaxDraft: maxDraft}
	if err := r.Extra.Decode(&p); err != nil {
		return nil, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	settings.RepeatWindow, j.reuse = p.RepeatLastN, p.CachePrompt
	if r.IgnoreEOS {
		settings.Banned = s.vocab.ends
	}
	for id := range settings.Bias {
		if err := s.vocab.check(id); err != nil {
			return nil, err
		}
	}
	tokens, err := s.vocab.tokenizeWithin(ctx, r.Prompt, s.config.Context)
	if err != nil {
		return nil, err
	}
	j.tokens, j.promptLen, j.sampler = tokens, len(tokens), sample.New(settings, len(tokens))
	if j.scoring = scoring; scoring != nil {
		j.unscored = len(tokens) - 1
	}
	if j.most = min(p.MaxDraft, maxDraft); j.most > 0 && s.limits.Rewinds && (s.config.NGram || r.Prediction != "") {
		j.lookup = draft.NewLookup(tokens, s.vocab.encode(r.Prediction))
	}
	return j, nil
}

// pending is what the model has yet to compute: one token while decoding, more in prefill.
func (j *job) pending() []int32 { return j.tokens[len(j.slot.tokens):] }

func (j *job) decoding() bool { return len(j.pending()) == 1 }
