// Package sched is the scheduler that the native engines share: continuous batching, chunked prefill,
// preemption, the prefix cache, speculation and scoring, over a [Model] that only computes.
package sched

import (
	"cmp"
	"errors"

	"github.com/tacho/tacho/plugins/internal/sample"
)

// Seq names one of a model's sequences, from 0 to Limits.Sequences − 1.
type Seq int

// Span appends tokens to a sequence.
type Span struct {
	Seq    Seq
	Tokens []int32
	// Rows asks for the logits after each of the last Rows tokens.
	Rows int
	// Scales has one for each of the model's adapters, and is the same in all the spans of a step.
	Scales []float32
	// Tile, if set, is the Data of the [Tile] whose cells the tokens are. Such a span is alone in its step,
	// asks for no rows, and may be longer than Limits.Batch.
	Tile any
}

// Row is the logits after one token: all of them, or the top ones and a way to fetch the rest.
type Row = sample.Row

// ErrNoSpace is a step that the KV cache cannot hold. It has changed nothing.
var ErrNoSpace = errors.New("the KV cache is full")

// Model is a loaded model with a KV cache. One goroutine uses it, locked to its thread.
type Model interface {
	Limits() Limits
	// Free is the number of tokens that the KV cache has room for.
	Free() int
	// Step computes the spans, which name different sequences, and returns their rows of logits in
	// order. The rows are valid until the next Step, whatever is forked or truncated meanwhile, and are read
	// one after another. Step and a row's Fetch may fail with [ErrDeviceLost].
	Step([]Span) ([]Row, error)
	// Fork gives the empty dst the first n tokens of src, sharing their space. It may keep fewer.
	// Here and in Truncate, n is never inside a tile.
	Fork(dst, src Seq, n int) (kept int)
	// Truncate cuts a sequence to n tokens, or to fewer if it cannot resume from there.
	Truncate(s Seq, n int) (kept int)
}

// Snapshotter is a [Model] whose sequences can leave the KV cache, and come back in this process or another.
type Snapshotter interface {
	// Layout names all that a state depends on, apart from the model's files.
	Layout() string
	// StateSize is the number of bytes that Save fills.
	StateSize(Seq) int
	Save(s Seq, state []byte) error
	// Restore gives an empty sequence a state of n tokens, for which there is room. After an error the
	// sequence is truncated to nothing.
	Restore(s Seq, n int, state []byte) error
}

// Windowed is a [Model] that may lose what lies behind a sliding window.
type Windowed interface {
	// CanResume reports whether Fork and Truncate would keep all n tokens.
	CanResume(s Seq, n int) bool
}

// Checkpointer is a [Snapshotter] that cannot be cut anywhere. A checkpoint is the part of a sequence that its later
// tokens overwrite: a recurrent state, or a sliding window.
type Checkpointer interface {
	// CheckpointSize is the number of bytes that SaveCheckpoint fills.
	CheckpointSize(Seq) int
	SaveCheckpoint(s Seq, state []byte) error
	// RollBack gives dst, which is empty or is src, the first n tokens of src, by a checkpoint that was saved after the
	// same tokens. After an error, dst is truncated to nothing.
	RollBack(dst, src Seq, n int, state []byte) error
}

// Limits describes what a Model can do, and the batches that suit it.
type Limits struct {
	Sequences int
	// Capacity is the size of the KV cache in tokens.
	Capacity int
	// Batch is the most tokens in one step.
	Batch int
	// Rows is the most rows of logits in one step, and is not less than the jobs that run together. 0 is as many as Batch.
	Rows int
	// MixedBatch is the size of a step that prefills while other requests decode, and so sets their pause.
	MixedBatch int
	// Align is the number of rows that the kernels take at a time, or 0.
	Align int
	// Rewinds is false for a recurrent model, which can fork or keep only a whole sequence.
	Rewinds bool
	// Forgets says that the model is [Windowed], and that its snapshots hold only the last window.
	Forgets bool
	// Crowds says that idle sequences slow down the others.
	Crowds bool
	// Adapters is the number of LoRA adapters.
	Adapters int
}

func (l Limits) cutsAnywhere() bool { return l.Rewinds && !l.Forgets }

func (l Limits) rows() int { return cmp.Or(l.Rows, l.Batch) }
