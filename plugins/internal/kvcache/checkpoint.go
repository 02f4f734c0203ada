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
	// generationPrompt is how many of a prompt's last tokens a template may render differently in the next turn.
	generationPrompt = 16
	// lastMessage is the length assumed for the last message, in a prompt where no token ends a message.
	lastMessage = 256
)

// checkpoint is a position in a prompt at which a [Checkpointer]'s state is saved.
type checkpoint struct {
	at int
	// shared says that many conversations may begin with this prefix, so no later turn may replace it.
	shared bool
}

// planCheckpoints chooses up to three positions. One is before the last message, in case that is edited. One is before
// the generation prompt, for a next turn that drops the reasoning. The third is where the prompt diverges from a cached
// one that it could not reuse.
func (c *Cache) planCheckpoints(r *Request) {
	r.checkpoints = nil
	start, end := len(r.slot.Tokens), r.PromptLen-generationPrompt
	if c.checkpointer == nil || start >= r.PromptLen || end < prefix.MinTokens {
		return
	}
	if r.Stable > 0 {
		r.planInfillCheckpoints(start)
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
	if divergence >= start+prefix.MinTokens && divergence < end && (divergence < message || divergence >= message+prefix.MinTokens) {
		wanted = append(wanted, checkpoint{divergence, true})
	}
	slices.SortStableFunc(wanted, func(a, b checkpoint) int { return cmp.Compare(a.at, b.at) })
	for _, point := range wanted {
		if point.at = max(r.Boundary(point.at), start); point.at >= prefix.MinTokens {
			r.checkpoints = append(r.checkpoints, point)
		}
	}
	r.checkpoints = slices.CompactFunc(r.checkpoints, func(a, b checkpoint) bool { return a.at == b.at })
}

// planInfillCheckpoints puts a checkpoint at the end of an infill's stable part. Those added by typing replace each
// other, or they would evict chats from the store. Another goes where a moved cursor changes the prompt, which is after
// the other files that an editor sends.
func (r *Request) planInfillCheckpoints(start int) {
	if r.divergence >= start+prefix.MinTokens && r.divergence+prefix.MinTokens <= r.Stable {
		r.checkpoints = append(r.checkpoints, checkpoint{r.Boundary(r.divergence), true})
	}
	if r.Stable >= start+prefix.MinTokens {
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

// TakeCheckpoints saves the planned checkpoints that the running requests have reached.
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
		if err := c.store.PutCheckpoint(l, r.continues); errors.Is(err, prefix.ErrNoRoom) {
			c.warnOfNoCheckpoints()
		} else {
			c.warn(err)
		}
	}
}

// worthSaving reports whether a checkpoint saves much more time than copying it takes. It rules out short prompts on a
// GPU, which computes a large model's window nearly as fast as it copies it.
func (c *Cache) worthSaving(checkpoint prefix.Live) bool {
	const unnoticed, leastGain = 0.02, 4
	seconds := float64(checkpoint.Size) * c.restoring.seconds
	return seconds < unnoticed || float64(len(checkpoint.Tokens))*c.prefill.seconds > leastGain*seconds
}

// bestCheckpoint finds the checkpoint that saves the most seconds, compared with reusing only the live tokens. It must
// lie within the first held tokens, which some sequence holds.
func (c *Cache) bestCheckpoint(r *Request, live, held int) (best prefix.Match, most float64) {
	if c.checkpointer == nil || held <= live {
		return best, 0
	}
	for _, point := range c.store.Checkpoints(c.wanted(r)) {
		if saved := c.secondsSaved(point, live); point.N <= held && saved > most {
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

// rollBack applies the best checkpoint for a request in an idle slot, where admission will find it. It reports false
// while the request waits for the disk.
func (c *Cache) rollBack(r *Request) bool {
	if c.checkpointer == nil || c.config.Alive.Err() != nil {
		return true
	}
	base := c.closest(r)
	if base.n > r.divergence {
		r.divergence, r.continues = base.n, base.n >= min(base.slot.promptLen+prefix.RewrittenTokens+1, len(base.slot.Tokens))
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

// rollBackFrom applies a checkpoint of n tokens. It overwrites base's slot if the request repeats or continues that
// slot's prompt, and otherwise uses another slot.
func (c *Cache) rollBackFrom(r *Request, base match, n int, state []byte) error {
	src, dst := base.slot, base.slot
	if src.busy() || base.n < src.promptLen-prefix.RewrittenTokens {
		dst = c.forkTarget(src, len(r.Tokens))
	}
	if err := c.checkpointer.RollBack(dst.seq, src.seq, n, state); err != nil {
		c.clear(dst)
		return err
	}
	dst.Content, dst.scope, dst.promptLen = prefix.Content{Tokens: slices.Clone(src.Tokens[:n]), Tiles: src.Tiles}, r.Scope, n
	c.release(dst)
	return nil
}
