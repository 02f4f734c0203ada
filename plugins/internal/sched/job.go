package sched

import (
	"context"
	"fmt"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/output"
	"github.com/tacho/tacho/plugins/internal/params"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// job is one request inside the scheduler. Once it is submitted, only the loop touches it, or the one thread that
// samples for it while the loop waits. Its outbox is the exception.
type job struct {
	ctx      context.Context
	id       string
	tenant   string
	priority sdk.Priority
	ticket   *fair.Ticket
	kvcache.Request
	// tileData holds the model's own data for each image tile.
	tileData []any
	// cursor is where an infill's suffix begins, and otherwise 0.
	cursor int
	scales []float32
	// gen keeps the request's usage and timings, output turns its logits into tokens, and out carries its events.
	gen    *sdk.Generation
	output *output.Processor
	out    *outbox
	draft  *draft.Request
	// fetched holds a copy of a device's row of logits, when a thread other than the loop's samples it.
	fetched []float32

	admitted bool
	// preemptedAt is when the job was preempted. It is unset while the job is not.
	preemptedAt sdk.Opt[time.Time]
	// maxComputed is the most tokens that the job had computed at any preemption. Computing those again counts as
	// recomputation.
	maxComputed int
	// following is set while the job waits for another to compute their common prefix.
	following bool
	// overtook says that the job was admitted ahead of one that lacked space.
	overtook bool
	// skipped counts the prompt tokens that were computed for other jobs in steps that left this job's prompt out.
	skipped int
	// served is the total duration of the steps that the job could take part in. See timeSlice.
	served time.Duration
}

// newJob checks and tokenizes a request, and compiles its grammar. That can be slow, so it runs on the caller's goroutine.
func (s *Scheduler) newJob(ctx context.Context, r *sdk.Request, scoring *sdk.Scoring) (*job, error) {
	j := &job{ctx: ctx, id: r.ID, tenant: r.Tenant, priority: r.Priority, out: &outbox{ready: make(chan struct{}, 1)}}
	j.gen = sdk.NewGeneration(r, j.out.put)
	j.Arrived = time.Now()
	p, err := params.Read(r, params.Model{Vocab: s.vocab, Sampling: s.config.Sampling, Adapters: s.limits.Adapters})
	if err != nil {
		return nil, err
	}
	j.scales, j.Scope = p.Scales, kvcache.Scope{Client: r.CacheScope, Adapters: fmt.Sprint(p.Scales)}
	prompt, err := p.Tokenize(ctx, r, s.vocab, s.config.Context)
	if err != nil {
		return nil, err
	}
	j.setPrompt(prompt)
	s.findCursor(j)
	j.output, err = output.New(ctx, r, p, output.Config{
		Sequence: &j.Request, Vocab: s.vocab, Scoring: scoring, Generation: j.gen, Emit: j.out.put, Now: s.now,
	})
	if err != nil {
		return nil, err
	}
	if p.CachePrompt {
		j.Reusable = j.output.FirstRow()
	}
	j.draft = s.newDraftRequest(j, r, p)
	j.gen.Prepared()
	return j, nil
}

// Ticket implements [fair.Holder].
func (j *job) Ticket() *fair.Ticket { return j.ticket }

func (j *job) decoding() bool { return len(j.Pending()) == 1 }
