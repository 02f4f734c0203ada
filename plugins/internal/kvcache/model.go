package kvcache

import (
	"errors"
	"math"
)

// Seq names one of a model's sequences, from 0 to Limits.Sequences − 1.
type Seq int

// ErrNoSpace is a step that the KV cache cannot hold. It has changed nothing.
var ErrNoSpace = errors.New("the KV cache is full")

// Model is the KV cache of a loaded model.
type Model interface {
	// Free is the number of tokens that the KV cache has room for.
	Free() int
	// Fork gives the empty dst the first n tokens of src, sharing their space. It may keep fewer.
	// Here and in Truncate, n is never inside a tile.
	Fork(dst, src Seq, n int) (kept int)
	// Truncate cuts a sequence to n tokens, or to fewer if it cannot resume from there.
	Truncate(s Seq, n int) (kept int)
}

// Snapshotter is a [Model] whose sequences can leave the KV cache, and come back in this process or another.
type Snapshotter interface {
	// Layout describes everything that a saved state depends on, apart from the model's files. States are restored only
	// under the same string. It must change, by a higher version number in it, with any change to what the engine puts
	// in its cells. Otherwise old files on disk will be loaded as if they were valid.
	Layout() string
	// StateSize is the number of bytes that Save fills.
	StateSize(Seq) int
	Save(s Seq, state []byte) error
	// Restore gives an empty sequence a state of n tokens, for which there is room. After an error the
	// sequence is truncated to nothing.
	Restore(s Seq, n int, state []byte) error
}

// Windowed is a [Model] that can truncate a sequence only near its end: within a sliding window, or among its draft
// tokens.
type Windowed interface {
	// CanResume reports whether Fork and Truncate would keep all n tokens.
	CanResume(s Seq, n int) bool
}

// Checkpointer is a [Snapshotter] that cannot truncate a sequence at every position. A checkpoint is the part of a
// sequence that its later tokens overwrite: a recurrent state, or a sliding window.
type Checkpointer interface {
	// CheckpointSize is the number of bytes that SaveCheckpoint fills.
	CheckpointSize(Seq) int
	SaveCheckpoint(s Seq, state []byte) error
	// RollBack gives dst, which is empty or is src, the first n tokens of src. state is a checkpoint that was saved
	// after the same n tokens. After an error, dst is truncated to nothing.
	RollBack(dst, src Seq, n int, state []byte) error
}

// Limits describes a model's KV cache.
type Limits struct {
	Sequences int
	// Capacity is its size in tokens.
	Capacity int
	// CanTruncate is false for a recurrent model, which can fork or keep only a whole sequence.
	CanTruncate bool
	// Rollback is how many rejected draft tokens a model without CanTruncate can still remove. If it is not 0, the model
	// must be [Windowed].
	Rollback int
	// SlidingWindow says that the model is [Windowed], and that its snapshots hold only the last window.
	SlidingWindow bool
	// IdleSequencesSlow says that idle sequences slow down the others.
	IdleSequencesSlow bool
}

// CutsAnywhere reports whether a sequence can be truncated at any position, so that any prefix of it can be reused.
func (l Limits) CutsAnywhere() bool { return l.CanTruncate && !l.SlidingWindow }

// MaxDraft is the most draft tokens that the model can remove after they are rejected.
func (l Limits) MaxDraft() int {
	if l.CanTruncate {
		return math.MaxInt
	}
	return l.Rollback
}
