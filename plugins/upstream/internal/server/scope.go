package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

const (
	// A replica's promptLog holds at most this many prompts and tokens. That takes 32 MB, since each prompt is kept
	// with and without its reply.
	maxPastPrompts, maxPastTokens = 1024, 4 << 20
	// tokenizeLimit is the longest that the end of a reply waits to learn whether its cache hit may be shown.
	tokenizeLimit = 5 * time.Second
)

// pastPrompt is a prompt that was sent to an upstream with one cache for all scopes. No field changes once ready is
// closed.
type pastPrompt struct {
	scope string
	// length counts the prompt and the reply, as the upstream did.
	length int
	ready  chan struct{}
	digest [sha256.Size]byte
	// prompt has the prompt's tokens, and replied has those of the prompt and its reply. Both are nil unless the
	// upstream can tokenize.
	prompt, replied []int32
}

// promptLog holds a replica's past prompts, the oldest first.
type promptLog struct {
	mu     sync.Mutex
	all    []*pastPrompt
	length int
}

func (t *promptLog) of(scope string) []*pastPrompt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.all), func(e *pastPrompt) bool { return e.scope != scope })
}

func (t *promptLog) add(e *pastPrompt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all, t.length = append(t.all, e), t.length+e.length
	for len(t.all) > maxPastPrompts || len(t.all) > 1 && t.length > maxPastTokens {
		t.length -= t.all[0].length
		t.all[0], t.all = nil, t.all[1:]
	}
}

// comparison finds how much of a prompt its scope has sent before, to set [sdk.Usage.CachedInScope].
// It runs beside the reply, so no token waits for it.
type comparison struct {
	server *Server
	id     *identity
	asked  *attempt
	past   []*pastPrompt
	start  sync.Once
	reply  replyText

	// The rest are known once done is closed.
	done     chan struct{}
	digest   [sha256.Size]byte
	tokens   []int32
	repeated bool
	shared   int
}

// generateInScope is generate for a request whose scope the upstream cannot keep apart.
func (s *Server) generateInScope(ctx context.Context, id *identity, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	c := &comparison{server: s, id: id, asked: new(attempt), past: s.promptLog.of(r.CacheScope), done: make(chan struct{})}
	// What is learned serves the scope's next request, even if this one's client has left.
	lasting := context.WithoutCancel(ctx)
	result, err := s.generate(ctx, id, r, c.asked, func(e sdk.Event) error {
		// After the first event, the request is no longer adjusted.
		c.start.Do(func() { go c.compare(lasting) })
		if delta, ok := e.(sdk.Delta); ok {
			c.reply.add(delta)
			delta.Usage.CachedInScope = c.hitIsOwn(delta.Usage)
			e = delta
		}
		return emit(e)
	})
	if !result.Usage.Known() || err != nil && result.Usage.Completion == 0 {
		return result, err
	}
	c.start.Do(func() { go c.compare(lasting) })
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	result.Usage.CachedInScope = c.hitIsOwn(result.Usage)
	c.record(lasting, result.Usage)
	return result, err
}

func (c *comparison) compare(ctx context.Context) {
	defer close(c.done)
	ctx, cancel := context.WithTimeout(ctx, tokenizeLimit)
	defer cancel()
	body := c.promptBody(c.asked.Chat)
	data, err := json.Marshal(body)
	if body == nil || err != nil {
		return
	}
	c.digest, c.tokens = sha256.Sum256(data), c.tokenize(ctx, body, c.asked.Chat)
	for _, e := range c.past {
		select {
		case <-e.ready:
		case <-ctx.Done():
			return
		}
		c.repeated = c.repeated || e.digest == c.digest
		c.shared = max(c.shared, prefix.CommonTokens(c.tokens, e.prompt), prefix.CommonTokens(c.tokens, e.replied))
	}
}

// hitIsOwn reports that the scope's own prompts account for the cached count. If the scope has nothing in common with
// the prompt, it is false even for a miss. Otherwise a withheld count would itself reveal a hit.
func (c *comparison) hitIsOwn(u sdk.Usage) bool {
	select {
	case <-c.done:
		return c.repeated || c.shared > 0 && len(c.tokens) == u.Prompt && u.Cached.Or(0) <= c.shared
	default:
		return false
	}
}

func (c *comparison) record(ctx context.Context, u sdk.Usage) {
	e := &pastPrompt{scope: c.asked.CacheScope, length: u.Prompt + u.Completion, ready: make(chan struct{})}
	c.server.promptLog.add(e)
	go func() {
		defer close(e.ready)
		<-c.done
		// A different count shows that the upstream read another prompt than the one that was tokenized here.
		if e.digest = c.digest; len(c.tokens) != u.Prompt {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, tokenizeLimit)
		defer cancel()
		replied := c.tokenizeWithReply(ctx)
		e.prompt, e.replied = c.tokens, slices.Clone(replied[:min(len(replied), e.length)])
	}()
}

// promptBody is the request with that chat, less what cannot shape its prompt, such as the samplers.
func (c *comparison) promptBody(chat *sdk.Chat) object {
	a := c.asked
	_, body, err := c.server.write(c.id, &sdk.Request{Prompt: a.Prompt, Infill: a.Infill, Chat: chat, Constraint: a.Constraint, Extra: a.Extra})
	if err != nil {
		return nil
	}
	a.edit(body)
	return body
}
