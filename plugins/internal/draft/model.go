package draft

import (
	"errors"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// maxRescored is how many of the tokens that it skipped during a backoff a draft model is scored on, when it catches
// up.
const maxRescored = 12

// Model is a draft model. It must be able to remove rejected draft tokens, and have room for the target's sequences.
type Model struct {
	Cache  kvcache.Model
	Limits kvcache.Limits
	// Batch is the most tokens in one step, and Rows the most rows of logits.
	Batch, Rows int
	// Step computes the spans, and returns their rows in order.
	Step func([]Span) ([]sample.Row, error)
	// The vocabularies may differ in their padding.
	VocabSize, TargetVocabSize int
	Now                        func() time.Time
	// Failed is called with the model's errors. The requests then go on without its drafts.
	Failed func(error)
}

// Span appends tokens to a sequence of a draft model, and asks for the logits after each of the last Rows of them.
type Span struct {
	Seq    kvcache.Seq
	Tokens []int32
	Rows   int
	// Drafts is how many of the sequence's last tokens may still be rejected.
	Drafts int
}

// OfModel returns the drafter of a draft model.
func OfModel(model Model) Drafter {
	d := newNetworkDrafter(sdk.DraftModel, model.Limits.MaxDraft(), model.TargetVocabSize, model.Failed)
	d.network = &modelNetwork{d, model, kvcache.NewLive(model.Cache, model.Limits, model.Now)}
	return d
}

// modelNetwork runs a draft model. It has its own prefix cache, and computes a request's tokens only when it is about
// to draft for it.
type modelNetwork struct {
	*networkDrafter
	model Model
	cache *kvcache.Live
}

// worthStarting weighs the draft model's prefill against what it could save on the rest of the reply.
func (d *modelNetwork) worthStarting(r *Request, costs *costs) bool {
	const prefillPerStep, likelySaving = 6, 0.25
	unread := len(r.reply.Target.Tokens)
	if r.cached.Running() {
		unread -= len(r.cached.Computed())
	} else {
		unread -= d.cache.Lookup(r.toCache())
	}
	return float64(unread)/prefillPerStep*d.stepSeconds(0) <= likelySaving*float64(r.reply.Room())*costs.seconds(1)
}

func (d *modelNetwork) release(r *Request) {
	if r.cached.Running() {
		d.cache.Release(&r.cached)
	}
}

// step runs the draft model once, and returns the requests that gained a draft token. A request with more than a batch
// left to catch up on gains none yet.
func (d *modelNetwork) step(requests []*Request) (drafted []*Request) {
	began := d.model.Now() // Planning removes rejected draft tokens, which may take a replay.
	batch, size := d.plan(requests)
	requests = requests[:len(batch)]
	rows, err := d.model.Step(batch)
	for errors.Is(err, kvcache.ErrNoSpace) && d.cache.Evict() {
		rows, err = d.model.Step(batch)
	}
	if err != nil {
		d.fail(requests, err)
		for _, r := range requests {
			d.cache.Clear(&r.cached)
		}
		return nil
	}
	if size <= 2*len(batch) {
		d.timed(len(requests[0].networkDraft), d.model.Now().Sub(began).Seconds())
	}
	for i, w := range batch {
		r := requests[i]
		r.cached.Append(withDraft(r)[len(r.cached.Computed()):][:len(w.Tokens)])
		if d.readAll(r, rows[:w.Rows]) {
			drafted = append(drafted, r)
		}
		rows = rows[w.Rows:]
	}
	return drafted
}

// readAll takes a draft token from the last row. The earlier rows are for tokens that are known by now, and only update
// the acceptance rates.
func (d *modelNetwork) readAll(r *Request, rows []sample.Row) (drafted bool) {
	tokens := r.cached.Computed()
	for i := range rows {
		at := len(tokens) - len(rows) + i + 1
		switch g, ok := d.read(r, &rows[i], tokens[:at]); {
		case !ok:
			return false
		case at < len(tokens):
			d.score(r, []draftToken{g}, tokens[at:])
		default:
			r.networkDraft = append(r.networkDraft, g)
		}
	}
	return len(rows) > 0
}

func (d *modelNetwork) plan(requests []*Request) (batch []Span, size int) {
	for _, r := range requests {
		if !r.cached.Running() {
			d.cache.Acquire(r.toCache())
		}
		wanted := withDraft(r)
		d.cache.Truncate(&r.cached, prefix.CommonTokens(r.cached.Computed(), wanted[:len(wanted)-1]))
		unread := wanted[len(r.cached.Computed()):]
		n := min(len(unread), d.model.Batch-size)
		if n == 0 {
			break
		}
		w := Span{Seq: r.cached.Seq(), Tokens: slices.Clone(unread[:n])}
		for i, token := range w.Tokens {
			// Vocabularies may differ in their padding, and a draft model sees no images.
			w.Tokens[i] = min(max(token, 0), int32(d.model.VocabSize-1))
		}
		// The reply's last token counts too, as it is computed again if the target's step does not happen.
		w.Drafts = max(len(r.networkDraft)+1-(len(unread)-n), 0)
		if n == len(unread) {
			// After a fully accepted draft two tokens are unread, and both are already scored. A guide cannot sample at
			// earlier positions.
			if w.Rows = 1; n > 2 && r.reply.Guide == nil {
				w.Rows = min(n, len(wanted)-r.reply.Target.PromptLen+1, maxRescored+1, d.model.Rows/len(requests))
			}
		}
		batch, size = append(batch, w), size+n
	}
	return batch, size
}

// toCache describes the reply so far to the draft model's cache.
func (r *Request) toCache() *kvcache.Request {
	target := r.reply.Target
	r.cached = kvcache.Request{Content: target.Content, PromptLen: target.PromptLen, Scope: target.Scope, Reusable: len(target.Tokens) - 1}
	return &r.cached
}
