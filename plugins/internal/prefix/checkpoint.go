package prefix

import (
	"crypto/sha256"
	"math"
	"slices"
)

// A checkpoint is the part of a sequence that its later tokens overwrite: a recurrent state, or a sliding window.
// It takes any sequence that begins with its tokens back to that place. The store keeps it as a snapshot with a key of its own.

func (k Key) ofCheckpoints() Key { return sha256.Sum256(append(k[:], "checkpoint"...)) }

// KeepCheckpoint takes one into RAM, or else straight to disk. From RAM it goes to disk with a snapshot that it serves.
func (s *Store) KeepCheckpoint(l Live) error {
	l.Key = l.Key.ofCheckpoints()
	for _, old := range s.ram {
		if s.usable(old.Prefix, l.Prefix) == len(l.Tokens) {
			// It now belongs to this turn, whose later checkpoints must not replace it.
			if old.used = l.Used; old.Prompt > 0 {
				old.Prompt = l.Prompt
			}
			return nil
		}
	}
	// Without one, a conversation is computed anew at each turn. So the longest chats give way if nothing else can.
	urgent := claim{l.Size, l.Used, math.MaxInt32}
	if !s.makeRoom(l.Prefix, l.claim()) && !s.makeRoom(l.Prefix, urgent) {
		return s.write(l, 1)
	}
	_, err := s.hold(l)
	return err
}

// Checkpoints lists those that p begins with.
func (s *Store) Checkpoints(p Prefix) []Match {
	p.Key = p.Key.ofCheckpoints()
	return slices.DeleteFunc(s.Find(p, 0), func(m Match) bool { return m.N < len(m.Tokens) })
}
