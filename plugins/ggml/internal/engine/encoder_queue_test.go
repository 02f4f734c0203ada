package engine

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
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
		job, err = r.run(ctx, inputs)
		done <- err
	}()
	synctest.Wait()
	return func() (*encoderJob, error) { err := <-done; return job, err }
}

func TestEncoderRequestsTakeTurns(t *testing.T) {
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
		require.Equal(t, [][]int32{{1, 2, 3}, {4, 20}, {30}, {5, 6, 7}}, r.steps)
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
