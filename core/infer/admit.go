package infer

import (
	"context"
	"slices"
	"time"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// usualReply is the tokens that are reserved for a choice with no max_tokens.
const usualReply = 512

// admit takes that many places in a model's queue, and returns the context to run under. The caller must call leave.
func (s *Service) admit(ctx context.Context, call Call, model *pool.Model, places int, size estimate) (context.Context, *pass, error) {
	p := newPass(call.ID, model.Name, places, size, model.Config.Defaults.MaxTokens)
	p.announcesPrefill = func() bool {
		engine := model.Engine()
		return engine == "" || slices.Contains(config.DefaultEngines, engine)
	}
	ctx, err := s.account(call.Caller.Key).admit(ctx, p)
	return ctx, p, err
}

// pass is a request's leave to run, and counts what it has used. Its account's lock guards it.
type pass struct {
	account   *account
	id, model string
	places    int
	began     time.Time
	ctx       context.Context
	cancel    context.CancelCauseFunc
	// announcesPrefill reports that the engine has computed nothing of a request of which it has told nothing.
	announcesPrefill func() bool

	estimate estimate
	// most is the tokens that all its choices may generate, and expected those that they are taken to need.
	most     sdk.Opt[int]
	expected int

	sequences []tally
	// started and uncounted count sequences: those that have begun, and those of them that the engine gave no counts for.
	started, uncounted int
	// prompt and generated are the sums of sequences.
	prompt, generated int
	firstToken        time.Time
	// charged is what has been taken from the budget.
	charged int
}

// tally is the tokens of one sequence.
type tally struct {
	started, uncounted bool
	prompt, generated  int
}

func newPass(id, model string, places int, size estimate, defaultMaxTokens *int) *pass {
	p := &pass{id: id, model: model, places: places, began: time.Now(), estimate: size, sequences: make([]tally, places)}
	each := size.maxTokens
	if defaultMaxTokens != nil {
		each = each.Else(sdk.Some(*defaultMaxTokens))
	}
	if p.expected = places * usualReply; !size.generates {
		each = sdk.Some(0)
	}
	if n, ok := each.Get(); ok && n >= 0 {
		p.most, p.expected = sdk.Some(places*n), places*n
	}
	return p
}

// advance is told the latest of one of the request's sequences.
func (p *pass) advance(index int, s report.Sequence) {
	p.account.mu.Lock()
	defer p.account.mu.Unlock()
	was, is := p.sequences[index], tally{started: true, uncounted: !s.Usage.Known(), generated: s.Usage.Completion}
	if !s.Repeat {
		is.prompt = s.Usage.Prompt
	}
	if is.generated == 0 && s.Output > 0 {
		is.generated = was.generated + 1 // A chunk is about a token.
	}
	p.sequences[index] = is
	p.started += oneIf(!was.started)
	p.uncounted += oneIf(is.uncounted) - oneIf(was.uncounted)
	p.prompt += is.prompt - was.prompt
	p.generated += is.generated - was.generated

	now := time.Now()
	if p.generated > 0 && p.firstToken.IsZero() {
		p.firstToken = now
	}
	p.charge(now, p.promptSoFar()+p.generated)
	if err := p.account.stops(now, p); err != nil {
		p.cancel(err)
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// promptSoFar includes what came from the cache, so that the budget tells nothing of a hit.
func (p *pass) promptSoFar() int {
	if p.uncounted > 0 {
		return max(p.prompt, p.estimate.prompt)
	}
	return p.prompt
}

// charge brings what the request has cost to that total.
func (p *pass) charge(now time.Time, total int) {
	p.account.budget.spend(now, total-p.charged)
	p.charged = total
}

// settle is told what the request cost. It may come before leave or after.
func (p *pass) settle(f report.Figures) {
	cutShort := p.ctx.Err() != nil
	// An upstream is silent until its first token, so a prompt that was cancelled before that may have been computed.
	unseen := cutShort && !f.Known() && !p.announcesPrefill()
	p.account.mu.Lock()
	defer p.account.mu.Unlock()
	prompt, now := max(p.promptSoFar(), f.Prompt), time.Now()
	if unseen {
		prompt = max(prompt, p.estimate.prompt)
	}
	p.generated = max(p.generated, f.Completion)
	if p.charge(now, prompt+p.generated); !cutShort && p.charged > 0 {
		p.account.habits.learn(now.Sub(p.began), p)
	}
}

// leave gives the places back, and the reserved tokens that were not used.
func (p *pass) leave() { p.account.leave(p) }

// expect sets the size of a prompt that, as it turns out, must be computed, if the budget allows.
func (p *pass) expect(prompt int) error {
	p.account.mu.Lock()
	defer p.account.mu.Unlock()
	if err := p.account.outOfTokens(time.Now()); err != nil {
		return err
	}
	p.estimate = estimate{prompt: prompt}
	return nil
}
