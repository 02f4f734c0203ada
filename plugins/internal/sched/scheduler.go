package sched

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// maxRowBytes bounds the logits that prompts may ask of one step, and so the distributions that a job holds.
const maxRowBytes = 32 << 20

// Config is a scheduler's settings. The model needs room for Context tokens and Parallel sequences.
type Config struct {
	Context, Parallel int
	// Threads, if set, returns how many threads the model computes with at present. As many sample a step's requests.
	Threads func() int
	// Sampling holds the checkpoint's defaults.
	Sampling sdk.Sampling
	// NGram turns on the drafts that need no model. Drafts of any kind need a model with Limits.CanTruncate or a
	// Limits.Rollback.
	NGram bool
	// Head, if set, is the model's draft head. DraftModel must then be nil.
	Head draft.Head
	// DraftModel, if set, has the same limits as the model, and a DraftVocab that passed [vocab.Vocab.CheckDraft].
	DraftModel Model
	DraftVocab *vocab.Vocab
	// Store sets the RAM and disk budgets for the prefixes that are evicted from a [kvcache.Snapshotter].
	Store prefix.Config
	// Lost, if set, is called with the first [ErrDeviceLost].
	Lost func(error)
}

// Scheduler runs requests on a Model. Its methods are those of an [sdk.Backend].
type Scheduler struct {
	config Config
	model  Model
	limits Limits
	vocab  *vocab.Vocab
	// maxRows is the most rows of logits that prompts get in one step.
	maxRows int

	submit  chan *job
	trims   chan chan<- struct{}
	closing chan struct{}
	closed  chan struct{}
	kvUsed  atomic.Int64
	// alive is cancelled by [Scheduler.Abort].
	alive context.Context
	abort context.CancelCauseFunc

	// The rest belongs to the loop.
	cache   *kvcache.Cache
	planner *draft.Planner
	slice   timeSlice
	now     func() time.Time
	ledger  fair.Ledger
	// waiting is in no order, and running in order of admission.
	waiting, running []*job
	// awaitingPrefix lists the waiting jobs that hold a slot in this iteration, and start once their prefix is computed
	// or read.
	awaitingPrefix []*job
	// stalled says that the last iteration had nothing to compute.
	stalled bool
}

// New starts a scheduler, which owns the model until Close.
func New(model Model, vocab *vocab.Vocab, config Config) *Scheduler {
	s := newScheduler(model, vocab, config, time.Now)
	go s.loop()
	return s
}

func newScheduler(model Model, vocab *vocab.Vocab, config Config, now func() time.Time) *Scheduler {
	s := &Scheduler{
		config: config, model: model, limits: model.Limits(), vocab: vocab,
		submit: make(chan *job), trims: make(chan chan<- struct{}), closing: make(chan struct{}), closed: make(chan struct{}), now: now,
	}
	s.alive, s.abort = context.WithCancelCause(context.Background())
	s.cache = kvcache.New(model, kvcache.Config{
		Limits: s.limits.cacheLimits(), Store: config.Store, EndsMessage: s.endsMessage, Now: now, Failed: s.failed, Alive: s.alive,
	})
	s.planner = draft.NewPlanner(s.limits.draftTarget(), s.drafters()...)
	s.maxRows = max(maxRowBytes/(4*vocab.Size()), 1)
	return s
}

func (s *Scheduler) endsMessage(id int32) bool { return id != vocab.ImageCell && s.vocab.Token(id).End }

var errClosed = sdk.Errorf(sdk.Unavailable, "the model is being unloaded")

// Generate implements [sdk.Backend].
func (s *Scheduler) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	return s.run(ctx, r, nil, emit)
}

// Score implements [sdk.Scorer].
func (s *Scheduler) Score(ctx context.Context, r *sdk.Request, scoring sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	return s.run(ctx, r, &scoring, emit)
}

// run submits a request to the loop, and passes its events to emit until it ends.
func (s *Scheduler) run(ctx context.Context, r *sdk.Request, scoring *sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	j, err := s.newJob(ctx, r, scoring)
	if ctx.Err() != nil {
		return sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishCancelled}}, nil
	} else if err != nil {
		return sdk.Result{}, err
	}
	for {
		select {
		case s.submit <- j:
		case <-ctx.Done():
			return j.gen.Result()
		case <-s.closing:
			return sdk.Result{}, errClosed
		case <-s.alive.Done():
			return sdk.Result{}, context.Cause(s.alive)
		}
		if result, err := j.out.drain(s.alive, emit); !errors.Is(err, errPaused) {
			return result, err
		}
	}
}

// Stats implements [sdk.StatsReporter].
func (s *Scheduler) Stats(context.Context) (sdk.Stats, error) {
	return sdk.Stats{KVUsed: int(s.kvUsed.Load()), KVCapacity: s.limits.Capacity}, nil
}

// LimitCache implements [sdk.CacheLimiter]. It waits for the end of a step only if there is something to free,
// and frees that even if the caller has stopped waiting.
func (s *Scheduler) LimitCache(_ context.Context, ram int64) error {
	if !s.cache.LimitRAM(ram) {
		return nil
	}
	trimmed := make(chan struct{})
	select {
	case s.trims <- trimmed:
		<-trimmed
	case <-s.closed:
	}
	return nil
}

// Close fails the remaining requests, writes the prefixes to disk if that is on, and returns when the model is no longer in use.
func (s *Scheduler) Close() {
	close(s.closing)
	<-s.closed
}
