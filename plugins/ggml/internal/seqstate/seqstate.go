// Package seqstate saves and restores one sequence of a libllama context, for a model and for its draft head.
// When a call fails, the reason is in libllama's log.
package seqstate

import (
	"errors"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/sched"
)

// Part is libllama's flags for how much of a sequence a state holds, and where.
type Part uint32

const (
	// Whole is everything that the context keeps of the sequence.
	Whole Part = 0
	// Partial is what later tokens overwrite: the recurrent state and the sliding window.
	Partial Part = 1
	// OnDevice leaves the tensors on the device, where each sequence has room for one state.
	OnDevice Part = 2
)

// Size returns the number of bytes that [Save] fills.
func Size(c llama.Context, s sched.Seq, part Part) int {
	return int(llama.StateSeqGetSizeExt(c, llama.SeqId(s), uint32(part)))
}

// Save writes a sequence's state to a buffer of exactly [Size] bytes.
func Save(c llama.Context, s sched.Seq, part Part, state []byte) error {
	// libllama reports a failure as 0 bytes, which would pass for an empty buffer's length.
	if len(state) == 0 || llama.StateSeqGetDataExt(c, state, llama.SeqId(s), uint32(part)) != uint64(len(state)) {
		return errors.New("llama.cpp could not save a sequence")
	}
	return nil
}

// Restore loads a saved state into a sequence. It refuses an empty buffer, which is never valid: libllama writes a header
// even for an empty sequence.
func Restore(c llama.Context, s sched.Seq, part Part, state []byte) error {
	if len(state) == 0 || llama.StateSeqSetDataExt(c, state, llama.SeqId(s), uint32(part)) != uint64(len(state)) {
		return errors.New("llama.cpp refused the state")
	}
	return nil
}
