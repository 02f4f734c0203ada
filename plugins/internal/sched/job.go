package sched

import (
	"context"
	"fmt"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// job is a request inside the scheduler. While it is submitted only the loop touches it, apart from the outbox.
type job struct {
	ctx context.Context
	id  string
	// The tokens are the prompt and then the reply so far.
	input
	promptLen int
	scope     scope
	scales    []float32
	reuse     bool
	logprobs  sdk.Opt[int]
	sampler   *sample.Sampler
	// guide is nil unless the request has a constraint or a thinking budget.
	guide *guide
	gen   *sdk.Generation
	out   *outbox
	speculation
	// scoring is nil unless the prompt is to be scored, and unscored counts the tokens that still are.
	scoring  *sdk.Scoring
	unscored int

	// slot is set while the job runs.
	slot     *slot
	admitted bool
	arrived  time.Time
	restored restored
	// reached is the most tokens that the job had computed when it lost its slot.
	reached int
	// checkpoints are those yet to be taken, in order.
	checkpoints []checkpoint
	// parting is where the prompt parts from the closest cached sequence, and continues says that this is at its end or well into its reply.
	parting   int
	continues bool
	// following is set while the job waits for another to compute their common prefix.
	following bool
	// passedOver counts the prompt tokens computed for others while this job had some left.
	passedOver int
	// served is the time of the job's turns. It starts level with the least of the running jobs'.
	served time.Duration
}

func (s *Scheduler) newJob(ctx context.Context, r *sdk.Request, scoring *sdk.Scoring) (*job, error) {
	j := &job{ctx: ctx, id: r.ID, logprobs: r.Logprobs, out: &outbox{ready: make(chan struct{}, 1)}}
	j.gen = sdk.NewGeneration(r, j.out.put)
	j.arrived = time.Now()
	p, settings, err := s.readParams(r)
	if err != nil {
		return nil, err
	}
	j.reuse = p.CachePrompt
	if j.guide, err = s.newGuide(ctx, r); err != nil {
		return nil, err
	}
	if j.scales, err = adapterScales(r.Adapters, s.limits.Adapters); err != nil {
		return nil, err
	}
	j.scope = scope{client: r.CacheScope, adapters: fmt.Sprint(j.scales)}
	prompt, err := s.vocab.TokenizeWithin(ctx, r.Prompt, s.config.Context)
	if err != nil {
		return nil, err
	}
	j.input = newInput(prompt)
	if scoring != nil && len(j.tiles) > 0 {
		return nil, sdk.Errorf(sdk.Unsupported, "a prompt with an image cannot be scored")
	}
	tokens := j.tokens
	j.promptLen, j.sampler = len(tokens), sample.New(settings, len(tokens))
	if j.scoring = scoring; scoring != nil {
		j.unscored = len(tokens) - 1
	}
	if j.most = min(p.MaxDraft, maxDraft); j.most > 0 && s.limits.Rewinds && (s.config.NGram || r.Prediction != "") {
		j.lookup = draft.NewLookup(tokens, s.vocab.Encode(r.Prediction))
	}
	return j, nil
}

// pending is what the model has yet to compute: one token while decoding, more in prefill.
func (j *job) pending() []int32 { return j.tokens[len(j.slot.tokens):] }

func (j *job) decoding() bool { return len(j.pending()) == 1 }
