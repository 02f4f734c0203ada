// Package kvcache is the prefix cache of the native engines. Every sequence of a model keeps its tokens for later
// requests until space is needed. It then moves to RAM or to disk, and comes back if that is quicker than computing it.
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
	// Layout names all that a state depends on, apart from the model's files.
	Layout() string
	// StateSize is the number of bytes that Save fills.
	StateSize(Seq) int
	Save(s Seq, state []byte) error
	// Restore gives an empty sequence a state of n tokens, for which there is room. After an error the
	// sequence is truncated to nothing.
	Restore(s Seq, n int, state []byte) error
}

// Windowed is a [Model] that can be cut only near the end of a sequence: within a sliding window, or among its guesses.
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

// Limits describes a model's KV cache.
type Limits struct {
	Sequences int
	// Capacity is its size in tokens.
	Capacity int
	// Rewinds is false for a recurrent model, which can fork or keep only a whole sequence.
	Rewinds bool
	// Rollback is how many guessed tokens a model that does not rewind can still take back. If any, it is [Windowed].
	Rollback int
	// SlidingWindow says that the model is [Windowed], and that its snapshots hold only the last window.
	SlidingWindow bool
	// IdleSlows says that idle sequences slow down the others.
	IdleSlows bool
}

// CutsAnywhere reports that any part of a sequence can be reused.
func (l Limits) CutsAnywhere() bool { return l.Rewinds && !l.SlidingWindow }

// MostGuesses is the longest draft that can be taken back.
func (l Limits) MostGuesses() int {
	if l.Rewinds {
		return math.MaxInt
	}
	return l.Rollback
}
