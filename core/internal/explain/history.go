// Package explain says why a prompt missed the cache, on any engine. It compares hashes of the prompt with those of the
// earlier prompts and replies in the same cache scope, and compares the reuse that they predict with the engine's
// cached count. It keeps no text. Start at [History.Explain].
//
// Prompts are cut into content-defined chunks. A chain of hashes would stop at the first difference, and so could not
// tell a prompt with a changed timestamp from a new prompt. Chunks match again soon after a difference, which gives
// both the closest earlier prompt and the number of tokens lost. Hashes of the messages then name where it is.
package explain

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

const (
	// A model's history holds that many prompts, or about 10 million tokens in 8 MB.
	maxPrompts, maxChunks = 1024, 1 << 20
	// maxSearched is how many of a scope's latest prompts are searched for text that has moved.
	maxSearched = 32
)

// History is one model's earlier prompts. It is safe for concurrent use.
type History struct {
	mu sync.Mutex
	// prompts has the oldest first.
	prompts []*pastPrompt
	chunks  int
}

type pastPrompt struct {
	// inline holds the chunks of a short prompt. Each request scans a thousand prompts, and following a pointer would
	// be most of that cost.
	inline [4]chunk
	outline
	scope    uint64
	tokens   int
	finished time.Time
	// replies has the latest reply first.
	replies atomic.Pointer[[]pastReply]
}

// Past is a scope's prompts at one moment, the latest first.
type Past []*pastPrompt

// Prompt is a prompt that an engine has prefilled completely.
type Prompt struct {
	Request *sdk.Request
	// Chat is the chat that the request was made from, or nil. MessagePaths has the path of each message in the client's
	// request.
	Chat         *sdk.Chat
	MessagePaths []string
	// Bypass is the key by which the request kept the engine from using its cache, if any.
	Bypass string
	Usage  sdk.Usage
	// Past is a snapshot from before the engine got the request, and Loaded is when the model was loaded.
	Past   Past
	Loaded time.Time
}

// Explain adds the prompt to the history, and says why it was computed. withoutCount is the part of that which does not
// depend on the cached count. Give the prompt's reply to the entry.
func (h *History) Explain(p Prompt) (miss, withoutCount report.Miss, entry Entry) {
	s, scope := indexPrompt(newOutline(p.Request, p.Chat, p.MessagePaths)), maphash.String(seed, p.Request.CacheScope)
	var longest, closest, continued overlap
	var superseded []*pastPrompt
	for i, e := range p.Past {
		l := s.prefixWith(e)
		if i < maxSearched {
			l = s.addLater(l)
		}
		if l.prefix > longest.prefix {
			longest = l
		}
		if !s.related(l) {
			continue
		}
		if closest.pastPrompt == nil || cmp.Or(l.prefix+l.later-closest.prefix-closest.later, l.prefix-closest.prefix) > 0 {
			closest = l
		}
		if l.size() <= len(s.text) && s.firstDifference(l) == "" {
			if superseded = append(superseded, e); continued.pastPrompt == nil || l.prefix > continued.prefix {
				continued = l
			}
		}
	}
	// A chat that only grew has not changed, even if another prompt, such as a request for its title, shares more of
	// its text.
	if continued.pastPrompt != nil && continued.prefix >= closest.prefix {
		closest = continued
	}
	entry.prompt = &pastPrompt{outline: s.outline, scope: scope, tokens: p.Usage.Prompt, finished: time.Now()}
	if e := entry.prompt; len(e.chunks) <= len(e.inline) {
		e.chunks = append(e.inline[:0], e.chunks...)
	}
	if h.add(entry.prompt, superseded); continued.prefix == len(s.text) && continued.pastPrompt != nil {
		entry.before = continued.allReplies()
	}

	withoutCount.Cause = report.FirstSeen
	if closest.pastPrompt != nil {
		if withoutCount.Cause, withoutCount.FirstDifference = report.Changed, s.firstDifference(closest); withoutCount.FirstDifference == "" {
			withoutCount.Cause = report.Extended
		}
	}
	return s.countLoss(withoutCount, p, longest, closest), withoutCount, entry
}

// countLoss adds what the cached count shows.
func (s *newPrompt) countLoss(miss report.Miss, p Prompt, longest, closest overlap) report.Miss {
	cached, known := p.Usage.Cached.Get()
	if !known {
		return miss
	}
	moved, gone := 0, 0
	if miss.Cause == report.Changed {
		// The engine may still have that text cached, from a prompt that has left this history.
		moved = min(closest.tokensIn(closest.later), max(closest.tokensIn(closest.prefix+closest.later)-cached, 0))
	}
	var where string
	if miss.Cause == report.Extended && p.Bypass == "" && closest.finished.After(p.Loaded) {
		moved, where = s.rerendered(closest, p.Chat, cached)
	}
	if longest.pastPrompt != nil && cached < longest.leastTokens() {
		gone = longest.tokensIn(longest.prefix) - cached
	}
	switch {
	case gone == 0 && moved > 0 && where != "":
		miss.Cause, miss.FirstDifference = report.Rerendered, where
	case gone == 0 || gone <= moved && where == "":
	case p.Bypass != "":
		miss.Cause, miss.FirstDifference = report.Changed, p.Bypass
	case longest.finished.Before(p.Loaded):
		miss.Cause = report.Reloaded
	default:
		miss.Cause = report.Evicted
	}
	// A prompt's last token is always computed.
	miss.Lost = sdk.Some(max(min(moved+gone, p.Usage.Prompt-cached-1), 0))
	return miss
}

// Snapshot returns the prompts of the request's scope. They stay valid even if others supersede them while the request
// runs.
func (h *History) Snapshot(r *sdk.Request) (found Past) {
	scope := maphash.String(seed, r.CacheScope)
	h.mu.Lock()
	defer h.mu.Unlock()
	found = make(Past, 0, len(h.prompts))
	for _, e := range slices.Backward(h.prompts) {
		if e.scope == scope {
			found = append(found, e)
		}
	}
	return found
}

func (h *History) add(e *pastPrompt, superseded []*pastPrompt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.prompts, h.chunks = append(h.prompts, e), h.chunks+e.weight()
	for _, old := range superseded {
		if i := slices.Index(h.prompts, old); i >= 0 {
			h.prompts, h.chunks = slices.Delete(h.prompts, i, i+1), h.chunks-old.weight()
		}
	}
	for len(h.prompts) > maxPrompts || len(h.prompts) > 1 && h.chunks > maxChunks {
		h.chunks -= h.prompts[0].weight()
		h.prompts[0], h.prompts = nil, h.prompts[1:]
	}
}

// weight is the memory that it takes, in chunks.
func (e *pastPrompt) weight() int { return len(e.chunks) + 6*len(e.parts) }
