package sched

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/vocab"
)

const (
	// generationPrompt covers the end of a prompt that a template may render otherwise in the next turn.
	generationPrompt = 16
	// lastMessage is the length assumed where no token ends a message.
	lastMessage = 256
)

// checkpoint is a place in a prompt at which a [kvcache.Checkpointer] is saved.
type checkpoint struct {
	at int
	// shared says that many conversations may begin with it, so that no later turn replaces it.
	shared bool
}

// planCheckpoints puts one before the last message, for an edit of it, and one before the generation prompt,
// for a turn that drops the reasoning. Another goes where the prompt parts from one that it could not reuse.
func (s *Scheduler) planCheckpoints(j *job) {
	j.checkpoints = nil
	start, end := len(j.slot.tokens), j.promptLen-generationPrompt
	if s.tiers.checkpointer == nil || start >= j.promptLen || end < prefix.Least {
		return
	}
	message, messages := end-lastMessage, 0
	for i, id := range j.tokens[:end] {
		if id != vocab.ImageCell && s.vocab.Token(id).End {
			message, messages = i+1, messages+1
		}
	}
	wanted, parting := []checkpoint{{message, messages == 1 && message >= start}, {end, false}}, j.parting
	if parting >= start+prefix.Least && parting < end && (parting < message || parting >= message+prefix.Least) {
		wanted = append(wanted, checkpoint{parting, true})
	}
	slices.SortStableFunc(wanted, func(a, b checkpoint) int { return cmp.Compare(a.at, b.at) })
	for _, c := range wanted {
		if c.at = max(j.boundary(c.at), start); c.at >= prefix.Least {
			j.checkpoints = append(j.checkpoints, c)
		}
	}
	j.checkpoints = slices.CompactFunc(j.checkpoints, func(a, b checkpoint) bool { return a.at == b.at })
}

func (j *job) untilCheckpoint() int {
	if len(j.checkpoints) == 0 {
		return math.MaxInt
	}
	return j.checkpoints[0].at - len(j.slot.tokens)
}

func (s *Scheduler) takeCheckpoints() {
	for _, j := range s.running {
		if j.untilCheckpoint() > 0 {
			continue
		}
		model, seq := s.tiers.checkpointer, j.slot.seq
		l := prefix.Live{
			Prefix: prefix.Prefix{Key: s.tiers.key(j.scope), Content: j.slot.stored()}, Used: s.now(),
			Size: int64(model.CheckpointSize(seq)), Save: func(state []byte) error { return model.SaveCheckpoint(seq, state) },
		}
		if !j.checkpoints[0].shared {
			l.Prompt = j.promptLen
		}
		if j.checkpoints = j.checkpoints[1:]; !s.tiers.worthSaving(l) {
			continue
		}
		if err := s.tiers.store.KeepCheckpoint(l, j.continues); errors.Is(err, prefix.ErrNoRoom) {
			s.tiers.warnOfNoCheckpoints()
		} else {
			s.tiers.warn(err)
		}
	}
}

// worthSaving spares a short prompt on a GPU, which computes a window of a large model nearly as fast as it is copied.
func (t *tiers) worthSaving(checkpoint prefix.Live) bool {
	const unnoticed, leastGain = 0.02, 4
	seconds := float64(checkpoint.Size) * t.restoring.seconds
	return seconds < unnoticed || float64(len(checkpoint.Tokens))*t.prefill.seconds > leastGain*seconds
}

// bestCheckpoint finds the one that saves a job the most seconds beyond its live tokens, within those that a sequence holds.
func (t *tiers) bestCheckpoint(j *job, live, held int) (best prefix.Match, most float64) {
	if t.checkpointer == nil || held <= live {
		return best, 0
	}
	for _, c := range t.store.Checkpoints(t.wanted(j)) {
		if saved := t.saves(c, live); c.N <= held && saved > most {
			best, most = c, saved
		}
	}
	return best, most
}

// atHand is how many of a job's tokens the KV cache can supply, with the help of a checkpoint or without.
func (s *Scheduler) atHand(j *job) int {
	live := s.cache.lookup(j).n
	if s.tiers.checkpointer == nil {
		return live
	}
	c, _ := s.tiers.bestCheckpoint(j, live, s.cache.closest(j).n)
	return max(live, c.N)
}

// rollBack leaves the best checkpoint in an idle slot, where the job will find it. It reports false while the job
// waits for the disk.
func (s *Scheduler) rollBack(j *job) bool {
	if s.tiers.checkpointer == nil || s.alive.Err() != nil {
		return true
	}
	base := s.cache.closest(j)
	if base.n > j.parting {
		j.parting, j.continues = base.n, base.n >= min(base.slot.promptLen+prefix.Rewritten+1, len(base.slot.tokens))
	}
	c, _ := s.tiers.bestCheckpoint(j, s.cache.lookup(j).n, base.n)
	if c.N == 0 {
		return true
	}
	r := s.tiers.load(c.Snapshot)
	if r == nil {
		return false
	}
	began := time.Now()
	if r.err == nil {
		s.tiers.store.Touch(c.Snapshot, s.now())
		r.err = s.tiers.rollBack(j, base, c.N, r.state.Bytes)
		r.state.Release()
	}
	if r.err != nil {
		s.drop(c.Snapshot, r.err)
		return s.rollBack(j)
	}
	j.noteRestore(c.Snapshot, r.took+time.Since(began))
	return true
}

// rollBack takes the base's own slot for a repeat or a later turn of its prompt, and otherwise leaves it whole.
func (t *tiers) rollBack(j *job, base match, n int, state []byte) error {
	src, dst := base.slot, base.slot
	if src.busy || base.n < src.promptLen-prefix.Rewritten {
		dst = t.cache.beside(src, len(j.tokens))
	}
	if err := t.checkpointer.RollBack(dst.seq, src.seq, n, state); err != nil {
		t.cache.clear(dst)
		return err
	}
	dst.content, dst.scope, dst.promptLen = content{slices.Clone(src.tokens[:n]), src.tiles}, j.scope, n
	t.cache.release(dst)
	return nil
}
