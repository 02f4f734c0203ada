package exacttest

import (
	"bytes"
	"runtime/debug"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// observer wraps the model to count the events that no reply shows. It also sets the limits that no option sets: exl's
// batch size, and IdleSequencesSlow, which only a model with ggml's own attention has.
type observer struct {
	sched.Model
	kvcache.Snapshotter
	kvcache.Windowed
	kvcache.Checkpointer
	engineRun engineRun
	seen      *eventCounts
}

func newObserver(m sched.Model, l engineRun, seen *eventCounts) *observer {
	o := &observer{Model: m, Snapshotter: m.(kvcache.Snapshotter), engineRun: l, seen: seen}
	// The scheduler calls these only on a model whose limits say that it needs them.
	o.Windowed, _ = m.(kvcache.Windowed)
	o.Checkpointer, _ = m.(kvcache.Checkpointer)
	if m.Limits().Rollback > 0 {
		seen.add(rollBacks, 0)
	}
	return o
}

func (o *observer) Limits() sched.Limits {
	l := o.Model.Limits()
	l.Batch, l.Rows, l.IdleSequencesSlow = min(l.Batch, o.engineRun.batch), min(l.Rows, o.engineRun.batch), l.IdleSequencesSlow || o.engineRun.swapsOut
	return l
}

func (o *observer) Step(spans []sched.Span) ([]sched.Row, error) {
	rows, err := o.Model.Step(spans)
	if err == nil {
		o.seen.addIf(threads, o.engineRun.options["threads"] != 1)
		o.seen.addIf(batches, len(spans) > 1)
		first, last := spans[0], spans[len(spans)-1]
		o.seen.addIf(mixed, len(spans) > 1 && len(first.Tokens) == first.Rows && len(last.Tokens) > last.Rows)
		o.seen.addIf(chunks, last.Rows == 0)
	}
	return rows, err
}

// Truncate recognises a swap-out by its caller, as a model cannot tell it from an eviction.
func (o *observer) Truncate(s sched.Seq, n int) int {
	o.seen.addIf(swapOuts, n == 0 && o.engineRun.swapsOut && bytes.Contains(bytes.ToLower(debug.Stack()), []byte(").swapout(")))
	return o.Model.Truncate(s, n)
}

func (o *observer) RollBack(dst, src sched.Seq, n int, state []byte) error {
	o.seen.add(rollBacks, 1)
	return o.Checkpointer.RollBack(dst, src, n, state)
}
