package kvcache

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// generationPrompt covers the end of a prompt that a template may render otherwise in the next turn.
	generationPrompt = 16
	// lastMessage is the length assumed where no token ends a message.
	lastMessage = 256
)

// checkpoint is a place in a prompt at which a [Checkpointer] is saved.
type checkpoint struct {
	at int
	// shared says that many conversations may begin with it, so that no later turn replaces it.
	shared bool
}

// planCheckpoints puts one before the last message, for an edit of it, and one before the generation prompt,
// for a turn that drops the reasoning. Another goes where the prompt parts from one that it could not reuse.
func (c *Cache) planCheckpoints(r *Request) {
	r.checkpoints = nil
	start, end := len(r.slot.Tokens), r.PromptLen-generationPrompt
	if c.checkpointer == nil || start >= r.PromptLen || end < prefix.Least {
		return
	}
	if r.Stable > 0 {
		r.planForTyping(start)
		return
	}
	message, messages := end-lastMessage, 0
	for i, id := range r.Tokens[:end] {
		if c.config.EndsMessage(id) {
			message, messages = i+1, messages+1
		}
	}
	// If a very short message follows the system prompt, the last checkpoint falls inside that, and can serve other chats.
	inFirstMessage := messages == 0 && c.countMessages(r.Tokens[end:r.PromptLen]) > 1
	wanted, divergence := []checkpoint{{message, messages == 1 && message >= start}, {end, inFirstMessage}}, r.divergence
	if divergence >= start+prefix.Least && divergence < end && (divergence < message || divergence >= message+prefix.Least) {
		wanted = append(wanted, checkpoint{divergence, true})
	}
	slices.SortStableFunc(wanted, func(a, b checkpoint) int { return cmp.Compare(a.at, b.at) })
	for _, point := range wanted {
		if point.at = max(r.Boundary(point.at), start); point.at >= prefix.Least {
			r.checkpoints = append(r.checkpoints, point)
		}
	}
	r.checkpoints = slices.CompactFunc(r.checkpoints, func(a, b checkpoint) bool { return a.at == b.at })
}

// planForTyping puts one at the end of the stable part. Those that typing adds replace each other, or they would push
// chats out of the store. Another goes where a moved cursor changes the prompt, which is after an editor's other files.
func (r *Request) planForTyping(start int) {
	if r.divergence >= start+prefix.Least && r.divergence+prefix.Least <= r.Stable {
		r.checkpoints = append(r.checkpoints, checkpoint{r.Boundary(r.divergence), true})
	}
	if r.Stable >= start+prefix.Least {
		typed := start > 0 && r.Stable < start+lastMessage
		r.checkpoints = append(r.checkpoints, checkpoint{r.Boundary(r.Stable), !typed})
	}
}

func (c *Cache) countMessages(tokens []int32) (n int) {
	for _, id := range tokens {
		if c.config.EndsMessage(id) {
			n++
		}
	}
	return n
}

// UntilCheckpoint is how many tokens a running request may compute before the next [Cache.TakeCheckpoints].
func (r *Request) UntilCheckpoint() int {
	if len(r.checkpoints) == 0 {
		return math.MaxInt
	}
	return r.checkpoints[0].at - len(r.slot.Tokens)
}

// TakeCheckpoints saves those that the running requests have reached.
func (c *Cache) TakeCheckpoints() {
	for r := range c.running {
		if r.UntilCheckpoint() > 0 {
			continue
		}
		model, seq := c.checkpointer, r.slot.seq
		l := prefix.Live{
			Prefix: prefix.Prefix{Key: c.key(r.Scope), Content: r.slot.Content}, Used: c.now(),
			Size: int64(model.CheckpointSize(seq)), Save: func(state []byte) error { return model.SaveCheckpoint(seq, state) },
		}
		if !r.checkpoints[0].shared {
			l.Prompt = cmp.Or(r.Stable, r.PromptLen)
		}
		if r.checkpoints = r.checkpoints[1:]; !c.worthSaving(l) {
			continue
		}
		if err := c.store.KeepCheckpoint(l, r.continues); errors.Is(err, prefix.ErrNoRoom) {
			c.warnOfNoCheckpoints()
		} else {
			c.warn(err)
		}
	}
}

// worthSaving spares a short prompt on a GPU, which computes a window of a large model nearly as fast as it is copied.
func (c *Cache) worthSaving(checkpoint prefix.Live) bool {
	const unnoticed, leastGain = 0.02, 4
	seconds := float64(checkpoint.Size) * c.restoring.seconds
	return seconds < unnoticed || float64(len(checkpoint.Tokens))*c.prefill.seconds > leastGain*seconds
}

// bestCheckpoint finds the one that saves a request the most seconds beyond its live tokens, within those that a sequence holds.
func (c *Cache) bestCheckpoint(r *Request, live, held int) (best prefix.Match, most float64) {
	if c.checkpointer == nil || held <= live {
		return best, 0
	}
	for _, point := range c.store.Checkpoints(c.wanted(r)) {
		if saved := c.saves(point, live); point.N <= held && saved > most {
			best, most = point, saved
		}
	}
	return best, most
}

// liveTokens is how many of a request's tokens the KV cache can supply, with the help of a checkpoint or without.
func (c *Cache) liveTokens(r *Request) int {
	live := c.lookup(r).n
	if c.checkpointer == nil {
		return live
	}
	point, _ := c.bestCheckpoint(r, live, c.closest(r).n)
	return max(live, point.N)
}

// rollBack leaves the best checkpoint in an idle slot, where the request will find it. It reports false while the request
// waits for the disk.
func (c *Cache) rollBack(r *Request) bool {
	if c.checkpointer == nil || c.config.Alive.Err() != nil {
		return true
	}
	base := c.closest(r)
	if base.n > r.divergence {
		r.divergence, r.continues = base.n, base.n >= min(base.slot.promptLen+prefix.Rewritten+1, len(base.slot.Tokens))
	}
	point, _ := c.bestCheckpoint(r, c.lookup(r).n, base.n)
	if point.N == 0 {
		return true
	}
	loaded := c.load(point.Snapshot)
	if loaded == nil {
		return false
	}
	began := time.Now()
	if loaded.err == nil {
		c.store.Touch(point.Snapshot, c.now())
		loaded.err = c.rollBackFrom(r, base, point.N, loaded.state.Bytes)
		loaded.state.Release()
	}
	if loaded.err != nil {
		c.drop(point.Snapshot, loaded.err)
		return c.rollBack(r)
	}
	r.noteRestore(point.Snapshot, loaded.took+time.Since(began))
	return true
}

// rollBackFrom takes the base's own slot for a repeat or a later turn of its prompt, and otherwise leaves it whole.
func (c *Cache) rollBackFrom(r *Request, base match, n int, state []byte) error {
	src, dst := base.slot, base.slot
	if src.busy() || base.n < src.promptLen-prefix.Rewritten {
		dst = c.beside(src, len(r.Tokens))
	}
	if err := c.checkpointer.RollBack(dst.seq, src.seq, n, state); err != nil {
		c.clear(dst)
		return err
	}
	dst.Content, dst.scope, dst.promptLen = prefix.Content{Tokens: slices.Clone(src.Tokens[:n]), Tiles: src.Tiles}, r.Scope, n
	c.release(dst)
	return nil
}
