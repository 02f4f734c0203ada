package sched

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// Config is a scheduler's settings. The model needs room for Context tokens and Parallel sequences.
type Config struct {
	Context, Parallel int
	// Threads, if set, is how many the model computes with at present. As many sample a step's requests.
	Threads func() int
	// Sampling holds the checkpoint's defaults.
	Sampling sdk.Sampling
	// NGram turns on the drafts that need no model. Every kind of draft needs models that rewind, or that have a Rollback.
	NGram bool
	// Head, if set, belongs to the model. There is then no DraftModel.
	Head draft.Head
	// DraftModel, if set, has the same limits as the model, and a DraftVocab that passed [vocab.Vocab.CheckDraft].
	DraftModel Model
	DraftVocab *vocab.Vocab
	// Store is the room for prefixes that leave the KV cache of a [kvcache.Snapshotter].
	Store prefix.Config
	// Lost, if set, is told of the first [ErrDeviceLost].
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
	// alive ends with [Scheduler.Lose].
	alive context.Context
	lose  context.CancelCauseFunc

	// The rest belongs to the loop.
	cache   *kvcache.Cache
	planner *draft.Planner
	slice   timeSlice
	now     func() time.Time
	ledger  fair.Ledger
	// waiting is in no order, and running in order of admission.
	waiting, running []*job
	// expected are the waiting jobs that have a place in this iteration, and lack only their prefix.
	expected []*job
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
	s.alive, s.lose = context.WithCancelCause(context.Background())
	s.cache = kvcache.New(model, kvcache.Config{
		Limits: s.limits.ofCache(), Store: config.Store, EndsMessage: s.endsMessage, Now: now, Failed: s.failed, Alive: s.alive,
	})
	s.planner = draft.NewPlanner(s.limits.ofDrafts(), s.drafters()...)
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

// Close fails the remaining requests, writes the prefixes to disk if that is on, and returns when the model is no longer in use.
func (s *Scheduler) Close() {
	close(s.closing)
	<-s.closed
}

func (s *Scheduler) loop() {
	// Native thread pools belong to the thread that calls them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(s.closed)
	defer s.cache.Close()
	for s.receive() {
		if s.iterate(); s.alive.Err() != nil {
			return
		}
	}
	for _, j := range slices.Concat(s.running, s.waiting) {
		s.finish(j, errClosed)
	}
	s.cache.Flush()
}

func (s *Scheduler) iterate() {
	began := s.now()
	for _, j := range slices.Concat(s.running, s.waiting) {
		if j.ctx.Err() != nil {
			s.finish(j, nil)
		}
	}
	s.admit()
	if s.stalled = len(s.running) == 0; !s.stalled {
		s.cache.TakeCheckpoints()
		stepping := s.now()
		s.step()
		s.slice.charge(s.now().Sub(stepping))
	}
	s.elapse(s.now().Sub(began))
	s.cache.WriteBehind(len(s.waiting)+len(s.running) == 0)
	s.kvUsed.Store(int64(s.limits.Capacity - s.model.Free()))
}

// reviewEvery is how often a loop with nothing to compute looks for cancelled jobs, and for sequences to write behind.
const reviewEvery = 100 * time.Millisecond

// receive takes in the new jobs, waiting for one if there is no work. It reports false on Close.
func (s *Scheduler) receive() bool {
	if s.stalled && s.cache.Reading() != nil || len(s.waiting)+len(s.running) == 0 {
		var review <-chan time.Time
		if len(s.waiting) > 0 || s.cache.Unwritten() {
			review = time.After(reviewEvery)
		}
		select {
		case <-review:
		case <-s.cache.Reading():
		case done := <-s.trims:
			s.trim(done)
		case j := <-s.submit:
			s.enqueue(j)
		case <-s.closing:
		}
	}
	for {
		select {
		case j := <-s.submit:
			s.enqueue(j)
		case done := <-s.trims:
			s.trim(done)
		case <-s.closing:
			return false
		default:
			return true
		}
	}
}

func (s *Scheduler) enqueue(j *job) {
	j.ticket, s.waiting = s.ledger.Join(j.tenant, j.priority, j.id), append(s.waiting, j)
	j.ticket.PauseCost = func() time.Duration { return s.cache.PauseCost(&j.Request) }
}

// finish ends a job, with an error or without. What it computed stays in the cache.
func (s *Scheduler) finish(j *job, err error) {
	s.leave(j)
	result, _ := j.gen.Result() // The outbox never fails.
	j.out.end(result, err)
}

func (s *Scheduler) leave(j *job) {
	s.endPause(j)
	s.suspend(j, s.cache.Release)
	s.waiting = without(s.waiting, j)
	j.ticket.Leave()
}

func (s *Scheduler) preempt(j *job) {
	s.suspend(j, s.cache.Pause)
	j.ticket.Preempt()
	j.paused, s.waiting = sdk.Some(s.now()), append(s.waiting, j)
}

func (s *Scheduler) suspend(j *job, release func(*kvcache.Request)) {
	if j.Running() {
		j.reached = max(j.reached, len(j.Computed()))
		release(&j.Request)
		j.Reusable, s.running = j.firstRow(), without(s.running, j)
	}
	s.planner.Release(j.draft)
}

func without(jobs []*job, j *job) []*job {
	return slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
}
