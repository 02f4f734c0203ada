package engine

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// encoderQueue shares a model among requests. It fills each step one input at a time, in the order that package fair
// gives. So a short request never waits for all of a long one, nor one API key for all of another key's work.
type encoderQueue struct {
	// step returns an output for each input. It may stop early once wanted reports false.
	step func(inputs [][]int32, wanted func() bool) ([][]float32, error)
	// inputs caps a step's inputs. tokens caps its tokens, unless it has only one input.
	inputs, tokens int

	arrivals      chan *encoderJob
	stop, stopped chan struct{}
	ledger        fair.Ledger
	waiting       []*encoderJob
}

// requester identifies a request for fair scheduling.
type requester struct {
	id, tenant string
	priority   sdk.Priority
}

// encoderJob is one request in the queue. The queue's goroutine owns it until done is closed.
type encoderJob struct {
	requester
	ctx    context.Context
	inputs [][]int32
	// ticket is the next input's place in the fair order.
	ticket *fair.Ticket
	// taken counts the inputs that have been put in a step.
	taken int
	// progress is the only field that may be read before done is closed. It is nil until a step has succeeded.
	progress atomic.Pointer[encoderProgress]
	outputs  [][]float32
	err      error
	done     chan struct{}
}

func (j *encoderJob) Ticket() *fair.Ticket { return j.ticket }

func (j *encoderJob) next() []int32 { return j.inputs[j.taken] }

func (j *encoderJob) wanted() bool { return j.err == nil && j.ctx.Err() == nil }

// encoderProgress has the token count of a job's finished inputs, and the start and end of the steps that computed them.
type encoderProgress struct {
	tokens       int
	begun, ended time.Time
	// used is the job's share of those steps' time, in proportion to its tokens.
	used time.Duration
}

func (p *encoderProgress) timings(arrived, prepared time.Time) sdk.Timings {
	prefill := p.ended.Sub(p.begun)
	return sdk.Timings{
		Queue: sdk.Some(p.begun.Sub(arrived)), Prepare: sdk.Some(prepared.Sub(arrived)), Busy: sdk.Some(p.begun.Sub(prepared)),
		Prefill: sdk.Some(prefill), PrefillWait: sdk.Some(prefill - p.used),
	}
}

// encoderWork is one input of a step.
type encoderWork struct {
	job    *encoderJob
	input  []int32
	ticket *fair.Ticket
}

func (q *encoderQueue) start() *encoderQueue {
	q.arrivals, q.stop, q.stopped = make(chan *encoderJob), make(chan struct{}), make(chan struct{})
	go q.loop()
	return q
}

func (q *encoderQueue) close() {
	close(q.stop)
	<-q.stopped
}

// run returns the job when it is complete, or with an error as soon as ctx ends.
func (q *encoderQueue) run(ctx context.Context, who requester, inputs [][]int32) (*encoderJob, error) {
	if len(inputs) == 0 {
		return nil, sdk.Errorf(sdk.Invalid, "there is no input")
	}
	job := &encoderJob{requester: who, ctx: ctx, inputs: inputs, done: make(chan struct{})}
	for arrivals := q.arrivals; ; arrivals = nil {
		select {
		case arrivals <- job:
		case <-job.done:
			return job, job.err
		case <-ctx.Done():
			return job, ctx.Err()
		case <-q.stop:
			return job, sdk.Errorf(sdk.Unavailable, "the model is being unloaded")
		}
	}
}

func (q *encoderQueue) loop() {
	// OpenMP keeps a team of threads for each thread that calls it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(q.stopped)
	for q.admit() {
		if batch, tokens := q.fill(); len(batch) > 0 {
			q.compute(batch, tokens)
		}
	}
}

// admit takes in the jobs that have arrived, waiting for one if there is no work. It reports false on closing.
func (q *encoderQueue) admit() bool {
	for {
		select {
		case <-q.stop:
			return false
		case job := <-q.arrivals:
			q.enqueue(job)
			continue
		default:
			if len(q.waiting) > 0 {
				return true
			}
		}
		select {
		case <-q.stop:
			return false
		case job := <-q.arrivals:
			q.enqueue(job)
		}
	}
}

func (q *encoderQueue) enqueue(job *encoderJob) {
	job.ticket, q.waiting = q.ledger.Join(job.tenant, job.priority, job.id), append(q.waiting, job)
}

// fill chooses a step's inputs. If the next input does not fit, smaller ones of at least its priority fill the rest of
// the step. Their tenants are charged for that, so the large input soon comes first in a step.
func (q *encoderQueue) fill() (batch []encoderWork, tokens int) {
	q.waiting = slices.DeleteFunc(q.waiting, func(job *encoderJob) bool {
		if job.wanted() {
			return false
		}
		job.ticket.Leave()
		return true
	})
	fits := func(job *encoderJob) bool { return len(batch) == 0 || tokens+len(job.next()) <= q.tokens }
	for candidates := slices.Clone(q.waiting); len(candidates) > 0 && len(batch) < q.inputs; {
		job := fair.Next(candidates)
		if !fits(job) {
			candidates = slices.DeleteFunc(candidates, func(other *encoderJob) bool { return !fits(other) || other.priority < job.priority })
			continue
		}
		job.ticket.Take()
		batch, tokens = append(batch, encoderWork{job, job.next(), job.ticket}), tokens+len(job.next())
		if job.taken++; job.taken < len(job.inputs) {
			job.ticket = q.ledger.Join(job.tenant, job.priority, job.id)
		} else {
			isJob := func(other *encoderJob) bool { return other == job }
			q.waiting, candidates = slices.DeleteFunc(q.waiting, isJob), slices.DeleteFunc(candidates, isJob)
		}
	}
	return batch, tokens
}

func (q *encoderQueue) compute(batch []encoderWork, tokens int) {
	inputs := make([][]int32, len(batch))
	for i, w := range batch {
		inputs[i] = w.input
	}
	begun := time.Now()
	outputs, err := q.step(inputs, func() bool {
		return slices.ContainsFunc(batch, func(w encoderWork) bool { return w.job.wanted() })
	})
	ended := time.Now()
	for i, w := range batch {
		job, used := w.job, ended.Sub(begun)*time.Duration(len(w.input))/time.Duration(tokens)
		w.ticket.Use(used)
		if w.ticket.Leave(); job.err != nil {
			continue
		}
		if job.err = err; err == nil {
			job.outputs = append(job.outputs, outputs[i])
			before := cmp.Or(job.progress.Load(), &encoderProgress{begun: begun})
			job.progress.Store(&encoderProgress{before.tokens + len(w.input), before.begun, ended, before.used + used})
		}
		if err != nil || len(job.outputs) == len(job.inputs) {
			close(job.done)
		}
	}
	q.ledger.Elapse(ended.Sub(begun))
}
