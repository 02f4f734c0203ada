package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// queueRig has a model whose steps take a second, and whose output is an input's first token. Token 13 fails.
type queueRig struct {
	*encoderQueue
	steps [][]int32
}

func newQueueRig(t *testing.T) *queueRig {
	r := &queueRig{}
	r.encoderQueue = (&encoderQueue{inputs: 3, tokens: 10, step: func(inputs [][]int32, _ func() bool) (outputs [][]float32, err error) {
		var firsts []int32
		for _, input := range inputs {
			firsts, outputs = append(firsts, input[0]), append(outputs, []float32{float32(input[0])})
		}
		time.Sleep(time.Second)
		if r.steps = append(r.steps, firsts); slices.Contains(firsts, 13) {
			return nil, errors.New("unlucky")
		}
		return outputs, nil
	}}).start()
	t.Cleanup(r.close)
	return r
}

// submit sends inputs of one length, and returns what waits for them.
func (r *queueRig) submit(ctx context.Context, length int, firsts ...int32) func() (*encoderJob, error) {
	return r.submitAs(ctx, requester{id: fmt.Sprint(firsts[0])}, length, firsts...)
}

func (r *queueRig) submitAs(ctx context.Context, who requester, length int, firsts ...int32) func() (*encoderJob, error) {
	var (
		inputs [][]int32
		job    *encoderJob
	)
	for _, first := range firsts {
		inputs = append(inputs, slices.Repeat([]int32{first}, length))
	}
	done := make(chan error, 1)
	go func() {
		var err error
		job, err = r.run(ctx, who, inputs)
		done <- err
	}()
	synctest.Wait()
	return func() (*encoderJob, error) { err := <-done; return job, err }
}

func TestEncoderRequestsAreInterleaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newQueueRig(t), time.Now()
		long, query, large := r.submit(t.Context(), 1, 1, 2, 3, 4, 5, 6, 7), r.submit(t.Context(), 1, 20), r.submit(t.Context(), 11, 30)
		for _, c := range []struct {
			wait         func() (*encoderJob, error)
			outputs      []float32
			begun, ended time.Duration
		}{{query, []float32{20}, 1, 2}, {large, []float32{30}, 2, 3}, {long, []float32{1, 2, 3, 4, 5, 6, 7}, 0, 4}} {
			job, err := c.wait()
			require.NoError(t, err)
			require.Equal(t, c.outputs, slices.Concat(job.outputs...))
			done := job.progress.Load()
			require.Equal(t, []time.Duration{c.begun * time.Second, c.ended * time.Second}, []time.Duration{done.begun.Sub(start), done.ended.Sub(start)})
		}
		require.Equal(t, [][]int32{{1, 2, 3}, {4, 20, 5}, {30}, {6, 7}}, r.steps)
	})
}

func TestEncoderDropsTheRestOfARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newQueueRig(t)
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := r.submit(ctx, 5, 1, 2, 3, 4)
		cancel()
		_, err := cancelled()
		require.ErrorIs(t, err, context.Canceled)
		_, err = r.submit(t.Context(), 5, 13, 14, 15)()
		require.ErrorContains(t, err, "unlucky")
		_, err = r.submit(t.Context(), 5, 20)()
		require.NoError(t, err)
		require.Equal(t, [][]int32{{1, 2}, {13, 14}, {20}}, r.steps)
	})
}

func TestEncoderCountsTheFinishedInputsOfARequestThatEndsEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newQueueRig(t)
		job, err := r.submit(t.Context(), 5, 11, 12, 13, 14)()
		require.ErrorContains(t, err, "unlucky")
		require.Equal(t, 10, job.progress.Load().tokens)

		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		job, err = r.submit(ctx, 5, 1, 2, 3, 4, 5, 6, 7, 8)()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, 20, job.progress.Load().tokens)
	})
}

// sharesOf runs a queue as on a CPU, where a token takes 0.2 ms, with more work than that many steps can do.
// A tenant's inputs have one length, which is their first token too. It returns each length's share of the tokens.
func sharesOf(t *testing.T, steps int, submit func(add func(who requester, length, inputs int))) (shares map[int32]float64, tokens float64) {
	ctx, cancel := context.WithCancel(t.Context())
	r, shares := &queueRig{}, map[int32]float64{}
	r.encoderQueue = (&encoderQueue{inputs: encoderParallel, tokens: cpuStepTokens, step: func(inputs [][]int32, _ func() bool) ([][]float32, error) {
		for _, input := range inputs {
			time.Sleep(time.Duration(len(input)) * 200 * time.Microsecond)
			shares[input[0]], tokens = shares[input[0]]+float64(len(input)), tokens+float64(len(input))
		}
		if steps--; steps == 0 {
			cancel()
		}
		return make([][]float32, len(inputs)), nil
	}}).start()
	submit(func(who requester, length, inputs int) {
		r.submitAs(ctx, who, length, slices.Repeat([]int32{int32(length)}, inputs)...)
	})
	<-ctx.Done()
	r.close()
	for length := range shares {
		shares[length] /= tokens
	}
	return shares, tokens
}

func TestEncoderKeysGetEqualCompute(t *testing.T) {
	const steps = 1000
	for _, c := range []struct{ many, one int }{{15, 16}, {100, 8}, {8, 100}, {400, 10}} {
		synctest.Test(t, func(t *testing.T) {
			shares, tokens := sharesOf(t, steps, func(add func(requester, int, int)) {
				for i := range 50 {
					add(requester{id: fmt.Sprint(i), tenant: "many"}, c.many, 300)
				}
				add(requester{id: "only", tenant: "one"}, c.one, 20000)
			})
			require.InDelta(t, 0.5, shares[int32(c.one)], 0.03, c)
			require.Greater(t, tokens/steps, 0.75*cpuStepTokens, "steps stay full with %v", c)
		})
	}
}

func TestEncoderPutsLowPriorityLastAndDoesNotStarveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shares, _ := sharesOf(t, 4000, func(add func(requester, int, int)) {
			add(requester{id: "low", tenant: "a", priority: sdk.PriorityLow}, 15, 40000)
			add(requester{id: "normal", tenant: "b"}, 16, 40000)
		})
		require.InDelta(t, 0.04, shares[15], 0.02)
	})
}

func TestEncoderNamesItsWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, arrived := newQueueRig(t), time.Now()
		r.submit(t.Context(), 10, 1)
		time.Sleep(300 * time.Millisecond)
		prepared := time.Now()
		small := r.submit(t.Context(), 2, 2)
		r.submit(t.Context(), 6, 3)
		job, err := small()
		require.NoError(t, err)
		ms := func(n time.Duration) sdk.Opt[time.Duration] { return sdk.Some(n * time.Millisecond) }
		require.Equal(t, sdk.Timings{Queue: ms(1000), Prepare: ms(300), Busy: ms(700), Prefill: ms(1000), PrefillWait: ms(750)},
			job.progress.Load().timings(arrived, prepared))
	})
}

func TestEncoderServesALongInputAmongEndlessShortOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shares, _ := sharesOf(t, 10, func(add func(requester, int, int)) {
			add(requester{id: "short"}, 8, 20000)
			add(requester{id: "long"}, 500, 1)
		})
		require.Positive(t, shares[500])
	})
}
