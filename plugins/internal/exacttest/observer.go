package exacttest

import (
	"bytes"
	"runtime/debug"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// observer stands between the scheduler and the model. It counts what no reply tells of, and sets the limits that no
// option does: exl's batch, and parking, which only a model with ggml's own attention asks for.
type observer struct {
	sched.Model
	kvcache.Snapshotter
	kvcache.Windowed
	kvcache.Checkpointer
	life life
	seen *tally
}

func newObserver(m sched.Model, l life, seen *tally) *observer {
	o := &observer{Model: m, Snapshotter: m.(kvcache.Snapshotter), life: l, seen: seen}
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
	l.Batch, l.Rows, l.IdleSlows = min(l.Batch, o.life.batch), min(l.Rows, o.life.batch), l.IdleSlows || o.life.parks
	return l
}

func (o *observer) Step(spans []sched.Span) ([]sched.Row, error) {
	rows, err := o.Model.Step(spans)
	if err == nil {
		o.seen.addIf(threads, o.life.options["threads"] != 1)
		o.seen.addIf(neighbours, len(spans) > 1)
		first, last := spans[0], spans[len(spans)-1]
		o.seen.addIf(mixed, len(spans) > 1 && len(first.Tokens) == first.Rows && len(last.Tokens) > last.Rows)
		o.seen.addIf(chunks, last.Rows == 0)
	}
	return rows, err
}

// Truncate tells parking by the caller, as a model sees no difference between that and an eviction.
func (o *observer) Truncate(s sched.Seq, n int) int {
	o.seen.addIf(parkings, n == 0 && o.life.parks && bytes.Contains(bytes.ToLower(debug.Stack()), []byte(").park(")))
	return o.Model.Truncate(s, n)
}

func (o *observer) RollBack(dst, src sched.Seq, n int, state []byte) error {
	o.seen.add(rollBacks, 1)
	return o.Checkpointer.RollBack(dst, src, n, state)
}
