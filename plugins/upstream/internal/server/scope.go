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
	// A replica's turns are at most that many, with that many tokens: 32 MB, for the prompts with and without their replies.
	maxTurns, maxTurnTokens = 1024, 4 << 20
	// tokenizeLimit is the longest that the end of a reply waits to learn whether its hit may be told.
	tokenizeLimit = 5 * time.Second
)

// turn is a prompt that an upstream with one cache for all has read. No field changes once ready is closed.
type turn struct {
	scope string
	// length counts the prompt and the reply, as the upstream did.
	length int
	ready  chan struct{}
	digest [sha256.Size]byte
	// prompt, and replied, which goes on into the reply, are nil unless the upstream can tokenize.
	prompt, replied []int32
}

// turns are a replica's, the oldest first.
type turns struct {
	mu     sync.Mutex
	all    []*turn
	length int
}

func (t *turns) of(scope string) []*turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.all), func(e *turn) bool { return e.scope != scope })
}

func (t *turns) add(e *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all, t.length = append(t.all, e), t.length+e.length
	for len(t.all) > maxTurns || len(t.all) > 1 && t.length > maxTurnTokens {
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
	past   []*turn
	start  sync.Once
	reply  transcript

	// The rest are known once done is closed.
	done     chan struct{}
	digest   [sha256.Size]byte
	tokens   []int32
	repeated bool
	shared   int
}

// generateInScope is generate for a request whose scope the upstream cannot keep apart.
func (s *Server) generateInScope(ctx context.Context, id *identity, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	c := &comparison{server: s, id: id, asked: new(attempt), past: s.turns.of(r.CacheScope), done: make(chan struct{})}
	// What is learned serves the scope's next request, even if this one's client has left.
	lasting := context.WithoutCancel(ctx)
	result, err := s.generate(ctx, id, r, c.asked, func(e sdk.Event) error {
		// From the first event on, the request is not mended again.
		c.start.Do(func() { go c.compare(lasting) })
		if delta, ok := e.(sdk.Delta); ok {
			c.reply.add(delta)
			delta.Usage.CachedInScope = c.explains(delta.Usage)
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
	result.Usage.CachedInScope = c.explains(result.Usage)
	c.remember(lasting, result.Usage)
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

// explains is false for a miss too where the scope has nothing in common with the prompt, or its absence would tell of a hit.
func (c *comparison) explains(u sdk.Usage) bool {
	select {
	case <-c.done:
		return c.repeated || c.shared > 0 && len(c.tokens) == u.Prompt && u.Cached.Or(0) <= c.shared
	default:
		return false
	}
}

func (c *comparison) remember(ctx context.Context, u sdk.Usage) {
	e := &turn{scope: c.asked.CacheScope, length: u.Prompt + u.Completion, ready: make(chan struct{})}
	c.server.turns.add(e)
	go func() {
		defer close(e.ready)
		<-c.done
		// Another count shows that the upstream read something else than it tokenized here.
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
