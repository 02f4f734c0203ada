package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
)

// Seq names one of a model's sequences.
type Seq = kvcache.Seq

// Span appends tokens to a sequence.
type Span struct {
	Seq    Seq
	Tokens []int32
	// Rows asks for the logits after each of the last Rows tokens.
	Rows int
	// Drafts is how many of the sequence's last tokens, in this span or earlier ones, are draft tokens that may still
	// be rejected. A model with a Limits.Rollback needs to know this, and never gets more than that limit.
	Drafts int
	// Scales has the scale of each of the model's LoRA adapters. It is the same in all the spans of a step.
	Scales []float32
	// Tile, if set, is the Data of the [vocab.Tile] that the tokens stand for. Such a span is alone in its step, asks
	// for no rows, and may be longer than Limits.Batch.
	Tile any
}

// Row is the logits after one token: all of them, or the top ones and a way to fetch the rest.
type Row = sample.Row

// ErrNoSpace is a step that the KV cache cannot hold. It has changed nothing.
var ErrNoSpace = kvcache.ErrNoSpace

// Model is a loaded model with a KV cache. One goroutine uses it, locked to its thread.
type Model interface {
	kvcache.Model
	Limits() Limits
	// Step computes the spans, which name different sequences, and returns their rows of logits in
	// order. The rows are valid until the next Step, whatever is forked or truncated meanwhile, and other
	// goroutines may read them. Only this one calls Fetch. Step and a row's Fetch may fail with [ErrDeviceLost].
	Step([]Span) ([]Row, error)
}

// Metered is a [Model] that knows its memory bandwidth.
type Metered interface {
	// ReadTime is how long it takes, at the measured bandwidth, to read what the last Step had to read: weights, keys,
	// values and recurrent states.
	ReadTime([]Span) time.Duration
}

// Limits describes what a Model can do, and the batches that suit it.
type Limits struct {
	Sequences int
	// Capacity is the size of the KV cache in tokens.
	Capacity int
	// Batch is the most tokens in one step.
	Batch int
	// Rows is the most rows of logits in one step. It must be at least Config.Parallel, and 0 means Batch.
	Rows int
	// MixedBatch is the size of a step that prefills while other requests decode. It decides how long they pause.
	MixedBatch int
	// Align is the number of rows that the kernels take at a time, or 0.
	Align int
	// These are explained at [kvcache.Limits].
	CanTruncate, SlidingWindow, IdleSequencesSlow bool
	Rollback                                      int
	// These say what drafts cost, and are explained at [draft.Target].
	Replays, Rebuilds bool
	Undo              int
	// Adapters is the number of LoRA adapters.
	Adapters int
}

func (l Limits) cacheLimits() kvcache.Limits {
	return kvcache.Limits{
		Sequences: l.Sequences, Capacity: l.Capacity, CanTruncate: l.CanTruncate, Rollback: l.Rollback, SlidingWindow: l.SlidingWindow, IdleSequencesSlow: l.IdleSequencesSlow,
	}
}

func (l Limits) draftTarget() draft.Target {
	return draft.Target{Batch: l.Batch, Align: l.Align, Replays: l.Replays, Undo: l.Undo, Rebuilds: l.Rebuilds}
}

// onePass reports whether the model computes the batch in one forward pass. Only then does the step's duration show
// what its number of rows costs.
func (l Limits) onePass(batch []work) bool {
	return !l.Replays || !slices.ContainsFunc(batch, func(w work) bool { return len(w.Tokens) != len(batch[0].Tokens) })
}

func (l Limits) rows() int { return cmp.Or(l.Rows, l.Batch) }
