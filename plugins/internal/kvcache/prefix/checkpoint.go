package prefix

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
)

// A checkpoint is the part of a sequence that its later tokens overwrite: a recurrent state, or a sliding window. It
// rolls any sequence that begins with its tokens back to that position. The store keeps it as a snapshot under a
// separate key.

// longPrompt is the fewest tokens whose checkpoint may evict a far longer chat.
const longPrompt = 4096

// ErrNoRoom is a checkpoint that no tier can take.
var ErrNoRoom = errors.New("there is no room for a checkpoint")

func (k Key) ofCheckpoints(continued bool) Key {
	return sha256.Sum256(fmt.Appendf(k[:], "checkpoint %t", continued))
}

// PutCheckpoint stores a checkpoint in RAM or, failing that, on disk. One in RAM is later copied to disk together with
// a snapshot that it applies to.
//
// continued says that the prompt continued the last reply unchanged, like a step of a tool loop. Such checkpoints
// replace only each other, since the turn after the loop drops all the loop's reasoning, and returns to where the loop
// began.
func (s *Store) PutCheckpoint(l Live, continued bool) error {
	for _, old := range s.Checkpoints(l.Prefix) {
		if old.N == len(l.Tokens) && !old.OnDisk() {
			// It now belongs to this turn, whose later checkpoints must not replace it.
			if old.used = l.Used; old.Prompt > 0 {
				old.Prompt = l.Prompt
			}
			return nil
		}
	}
	l.Key = l.Key.ofCheckpoints(continued)
	// Without a checkpoint, a long conversation is recomputed at each turn. So the longest chats are evicted if nothing
	// else can be.
	urgent := footprint{l.Size, l.Used, math.MaxInt32}
	switch {
	case s.makeRoom(l.Prefix, l.footprint()) || len(l.Tokens) >= longPrompt && s.makeRoom(l.Prefix, urgent):
		_, err := s.hold(l)
		return err
	case s.disk == nil && l.Size > s.held+s.Room():
		return ErrNoRoom
	}
	return s.write(l, 1)
}

// Checkpoints lists the checkpoints whose tokens p begins with.
func (s *Store) Checkpoints(p Prefix) (found []Match) {
	for _, continued := range []bool{false, true} {
		found = append(found, s.Find(Prefix{Key: p.Key.ofCheckpoints(continued), Content: p.Content}, 0)...)
	}
	return slices.DeleteFunc(found, func(m Match) bool { return m.N < len(m.Tokens) })
}
