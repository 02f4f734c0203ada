package engine

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/sdk"
)

// encoderQueue shares a model among requests. They take turns, an input at a time, to fill each step,
// so that a short request never waits for the whole of a long one.
type encoderQueue struct {
	// step gives an output for each input. It may give up when wanted reports false.
	step func(inputs [][]int32, wanted func() bool) ([][]float32, error)
	// A step takes at most so many inputs and, unless it takes only one, so many tokens.
	inputs, tokens int

	arrivals      chan *encoderJob
	stop, stopped chan struct{}
	// waiting is in order of turns.
	waiting []*encoderJob
}

// encoderJob belongs to the queue's goroutine until done is closed.
type encoderJob struct {
	ctx    context.Context
	inputs [][]int32
	// taken counts the inputs that have been put in a step.
	taken int
	// progress is the one field that may be read sooner. It is nil until a step has succeeded.
	progress atomic.Pointer[encoderProgress]
	outputs  [][]float32
	err      error
	done     chan struct{}
}

// encoderProgress counts the tokens of a job's finished inputs, and spans the steps that computed them.
type encoderProgress struct {
	tokens       int
	begun, ended time.Time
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
func (q *encoderQueue) run(ctx context.Context, inputs [][]int32) (*encoderJob, error) {
	if len(inputs) == 0 {
		return nil, sdk.Errorf(sdk.Invalid, "there is no input")
	}
	job := &encoderJob{ctx: ctx, inputs: inputs, done: make(chan struct{})}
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
		if owners, inputs := q.fill(); len(inputs) > 0 {
			q.compute(owners, inputs)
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
			q.waiting = append(q.waiting, job)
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
			q.waiting = append(q.waiting, job)
		}
	}
}

// fill stops at the first input that has no room, which then leads the next step.
func (q *encoderQueue) fill() (owners []*encoderJob, inputs [][]int32) {
	for tokens := 0; len(q.waiting) > 0 && len(inputs) < q.inputs; q.waiting = q.waiting[1:] {
		job := q.waiting[0]
		if job.ctx.Err() != nil || job.err != nil {
			continue
		}
		input := job.inputs[job.taken]
		if tokens += len(input); tokens > q.tokens && len(inputs) > 0 {
			break
		}
		owners, inputs = append(owners, job), append(inputs, input)
		if job.taken++; job.taken < len(job.inputs) {
			q.waiting = append(q.waiting, job)
		}
	}
	return owners, inputs
}

func (q *encoderQueue) compute(owners []*encoderJob, inputs [][]int32) {
	begun := time.Now()
	outputs, err := q.step(inputs, func() bool {
		return slices.ContainsFunc(owners, func(job *encoderJob) bool { return job.ctx.Err() == nil })
	})
	for i, job := range owners {
		if job.err != nil {
			continue
		}
		if job.err = err; err == nil {
			job.outputs = append(job.outputs, outputs[i])
			before := cmp.Or(job.progress.Load(), &encoderProgress{begun: begun})
			job.progress.Store(&encoderProgress{before.tokens + len(inputs[i]), before.begun, time.Now()})
		}
		if err != nil || len(job.outputs) == len(job.inputs) {
			close(job.done)
		}
	}
}
