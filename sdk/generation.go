package sdk

import (
	"math"
	"slices"
	"time"
)

// Generation tracks one request for an engine: it counts tokens, times the phases, ends the reply at a stop string or a
// limit, and emits the events. Use it from one goroutine at a time.
//
// Create it as Generate begins. Call Admit, then Begin, and then Add or End for each token, until Done is true or the
// request is cancelled. Return its Result. Tokens that come after Done are dropped.
type Generation struct {
	emit      func(Event) error
	err       error
	maxTokens Opt[int]
	limit     int
	held      holdback
	finish    Finish
	usage     Usage
	restore   Opt[time.Duration]
	// recompute is the time given to Recomputed up to the last token, and recomputing is the time since.
	recompute   Opt[time.Duration]
	recomputing time.Duration
	draftSaved  Opt[time.Duration]
	waits       waits
	// anonymous says that the tokens have no ids.
	anonymous bool

	created, begun, first, last time.Time
}

// NewGeneration starts the queue clock.
func NewGeneration(r *Request, emit func(Event) error) *Generation {
	return &Generation{emit: emit, maxTokens: r.MaxTokens, held: newHoldback(r.Stop), created: time.Now()}
}

// Admit emits [Started] for a prompt of that many tokens. context is the model's context length, or 0 for no limit. If
// the prompt does not fit, the reply is Done at once, and Result returns the [ContextLengthError].
func (g *Generation) Admit(prompt int, cached Opt[int], context int) {
	if context == 0 {
		context = math.MaxInt
	} else if prompt > context {
		g.err = ContextLengthError(prompt, context)
		return
	}
	g.usage.Prompt, g.usage.Cached = prompt, cached
	room := context - prompt
	g.limit = min(g.maxTokens.Or(room), room)
	g.send(Started{Prompt: prompt, Cached: cached})
}

// Restored says where the cached tokens were, and how long it took to bring them back.
func (g *Generation) Restored(from Tier, took time.Duration) {
	g.usage.Tier, g.restore = from, Some(took)
}

// Begin ends the queue time and starts the prefill time. Later calls do nothing.
func (g *Generation) Begin() {
	if g.begun.IsZero() {
		g.begun = time.Now()
	}
}

// Progress reports that this many prompt tokens are done, the cached ones included.
func (g *Generation) Progress(processed int) {
	g.Begin()
	g.send(Progress{Processed: processed, Elapsed: time.Since(g.begun)})
}

// Recomputed counts tokens that a preempted request had to prefill again, in a step that took that long.
func (g *Generation) Recomputed(tokens int, took time.Duration) {
	if g.usage.Recomputed += tokens; g.usage.Completion > 0 {
		g.recomputing += took
	}
}

// Drafted counts one draft token. Leave out those that lie past the end of the reply.
func (g *Generation) Drafted(accepted bool) {
	g.usage.Drafted++
	if accepted {
		g.usage.Accepted++
	}
}

// Add takes a sampled token and its spelling. It sets the token's Len.
func (g *Generation) Add(token Token, spelling []byte) { g.AddPlaced(token, spelling, nil) }

// AddPlaced is Add for an engine with [Abilities.CallConstraints], whose stop strings match only [Outside] bytes.
// places must have an entry for each earlier byte that was [Undecided], and then for each byte of this token.
func (g *Generation) AddPlaced(token Token, spelling []byte, places []Place) {
	if !g.count() {
		return
	}
	g.held.hold(token, spelling)
	if g.held.place(places); g.usage.Completion >= g.limit {
		g.finish.Reason = FinishLength
	}
	g.release()
}

// AddText is Add for an engine that has no token ids. The text counts as one token.
func (g *Generation) AddText(text string) {
	g.anonymous = true
	g.Add(Token{}, []byte(text))
}

// End takes a sampled end-of-generation token, which is counted and not shown.
func (g *Generation) End() {
	if g.count() {
		g.finish.Reason = FinishEOS
		g.release()
	}
}

// EndWith is End for a [Scorer], which reports the token.
func (g *Generation) EndWith(token Token, spelling []byte) {
	if !g.Done() && g.Room() > 0 {
		token.Control = true
		g.held.hold(token, spelling)
		g.held.place(slices.Repeat([]Place{Inside}, len(spelling))) // No stop string matches its spelling.
	}
	g.End()
}

// Limit lets the reply take at most that many more tokens, and then end with [FinishLength].
func (g *Generation) Limit(tokens int) { g.limit = min(g.limit, g.usage.Completion+tokens) }

// Room is the number of tokens that the reply may still take.
func (g *Generation) Room() int { return g.limit - g.usage.Completion }

// Done reports whether the reply has ended or failed.
func (g *Generation) Done() bool { return g.finish.Reason != 0 || g.err != nil }

// Result is what Generate returns. Before Done, it is that of a cancelled request.
func (g *Generation) Result() (Result, error) {
	if g.recomputing > 0 || g.waits.pending.preempted > 0 {
		g.moveLast(time.Now())
	}
	finish := g.finish
	if finish.Reason == 0 {
		finish.Reason = FinishCancelled
	}
	return Result{Finish: finish, Usage: g.usage, Timings: g.timings()}, g.err
}

// count counts a token, and reports whether the reply had room for it. A reply with a limit of 0 ends with its prefill.
func (g *Generation) count() bool {
	if g.Done() {
		return false
	}
	g.Begin()
	g.moveLast(time.Now())
	if g.usage.Completion == 0 {
		g.first = g.last
	}
	if g.Room() <= 0 {
		g.finish.Reason = FinishLength
		return false
	}
	g.usage.Completion++
	return true
}

// moveLast extends the decode time to now, with the recomputing and the waits since the last token.
func (g *Generation) moveLast(now time.Time) {
	if g.recomputing > 0 {
		g.recompute, g.recomputing = Some(g.recompute.Or(0)+min(g.recomputing, now.Sub(g.last))), 0
	}
	g.waits.commit()
	g.last = now
}

func (g *Generation) release() {
	if stop, matched := g.held.match(g.Done()); matched {
		g.finish = Finish{Reason: FinishStop, Stop: stop}
	}
	text, tokens := g.held.release(g.Done())
	if len(tokens) == 0 {
		return
	}
	if g.anonymous {
		tokens = nil
	}
	g.send(Delta{Bytes: text, Tokens: tokens, Usage: g.usage, Timings: g.timings()})
}

func (g *Generation) send(e Event) {
	if g.err == nil {
		g.err = g.emit(e)
	}
}

// timings returns the durations so far. A phase that is still running counts up to now.
func (g *Generation) timings() Timings {
	orNow := func(t, now time.Time) time.Time {
		if t.IsZero() {
			return now
		}
		return t
	}
	now := time.Now()
	begun := orNow(g.begun, now)
	saved := g.draftSaved
	saved.value = possibleSaving(saved.value, g.last.Sub(g.first))
	t := Timings{
		Queue:        Some(begun.Sub(g.created)),
		Restore:      g.restore,
		Recompute:    g.recompute,
		DraftSaved:   saved,
		Prefill:      Some(orNow(g.first, now).Sub(begun)),
		Decode:       Some(g.last.Sub(g.first)),
		DecodeTokens: max(g.usage.Completion-1, 0),
	}
	g.waits.divide(&t)
	return t
}
