package sched

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// startWithBarrier starts jobs that can each emit a token only together with all the others.
func startWithBarrier(r *rig, requests []*sdk.Request) (calls []call) {
	var barriers sync.Map
	for _, request := range requests {
		c := r.start(request)
		*c.job.gen = *sdk.NewGeneration(request, func(e sdk.Event) error {
			if delta, ok := e.(sdk.Delta); ok {
				fresh := new(sync.WaitGroup)
				fresh.Add(len(requests))
				barrier, _ := barriers.LoadOrStore(delta.Usage.Completion, fresh)
				barrier.(*sync.WaitGroup).Done()
				barrier.(*sync.WaitGroup).Wait()
			}
			return c.job.out.put(e)
		})
		calls = append(calls, c)
	}
	return calls
}

// With one sampling thread, this would block at the first barrier.
func TestAStepsRequestsAreSampledAtOnce(t *testing.T) {
	var requests []*sdk.Request
	for i := range 4 {
		// They share a compiled grammar, which refuses most tokens, so that each needs masks.
		request := matching(`([x-z]{2}[a-c])+`, 30)
		request.Prompt, request.Sampling = sdk.Prompt{{Text: letters(uint64(i), 8)}}, sdk.Sampling{Seed: sdk.Some(uint64(i))}
		request.IgnoreEOS, requests = true, append(requests, request)
	}
	r := newRig(t, newFake(t), Config{Parallel: 4, Threads: func() int { return 4 }})
	calls := startWithBarrier(r, requests)
	r.finishAll()
	for i, c := range calls {
		require.Len(t, c.reply(t).text, 30)
		require.Equal(t, alone(t, 0, *requests[i]).trace, c.reply(t).trace)
	}
}

func goroutine() (id int) {
	stack := make([]byte, 32)
	_, _ = fmt.Sscanf(string(stack[:runtime.Stack(stack, false)]), "goroutine %d", &id)
	return id
}

func TestSamplingKeepsToTheModelsThreads(t *testing.T) {
	for _, c := range []struct{ works, threads, want int }{{1, 8, 1}, {20, 1, 1}, {20, 3, 3}, {2, 8, 2}} {
		r, batch := newRig(t, newFake(t), Config{Threads: func() int { return c.threads }}), make([]work, c.works+1)
		for i := range c.works {
			batch[i].rows = make([]Row, 1)
		}
		var (
			mu      sync.Mutex
			calls   = map[int]int{}
			total   atomic.Int32
			arrived sync.WaitGroup
		)
		arrived.Add(c.want)
		r.inParallel(batch, func(*work) {
			if int(total.Add(1)) <= c.want {
				arrived.Done()
			}
			arrived.Wait()
			runtime.Gosched()
			mu.Lock()
			defer mu.Unlock()
			calls[goroutine()]++
		})
		require.EqualValues(t, c.works, total.Load())
		require.Len(t, calls, c.want)
		require.Contains(t, calls, goroutine())
	}
}

func TestOnlyTheLoopFetchesRows(t *testing.T) {
	const threads = 4
	r, loop, shared := newRig(t, newFake(t), Config{Threads: func() int { return threads }}), goroutine(), []float32{0}
	var batch []work
	for i := range threads {
		batch = append(batch, work{job: &job{}, Span: Span{Seq: Seq(i)}, rows: []Row{{Fetch: func() ([]float32, error) {
			assert.Equal(t, loop, goroutine())
			shared[0] = float32(i)
			return shared, nil
		}}}})
	}
	var begun, fetched sync.WaitGroup
	begun.Add(threads)
	fetched.Add(threads - 1)
	r.inParallel(batch, func(w *work) {
		begun.Done()
		begun.Wait()
		logits, err := w.rows[0].Whole()
		if assert.NoError(t, err); goroutine() != loop {
			fetched.Done()
			fetched.Wait()
		}
		assert.Equal(t, []float32{float32(w.Seq)}, logits)
	})
}
