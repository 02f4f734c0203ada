package host

import (
	"fmt"
	"math"
	"time"

	"github.com/tacho/tacho/sdk"
)

const (
	// maxReplyTokens bounds a reply that has no limit from its request or its model.
	maxReplyTokens = 1 << 20
	// maxReplyBytes bounds the memory that the server keeps for a reply. Each token or candidate counts as tokenWeight
	// bytes.
	maxReplyBytes = 256 << 20
	tokenWeight   = 64
	// A server behind an engine may cut a token's text into several deltas, and add to it a call's name and id.
	deltasPerToken, bytesPerToken = 4, 1 << 10
	spareTokens                   = 16
	// spareEvents is how many empty events a reply may have, beyond one for each token.
	spareEvents = 1 << 16
)

// reply checks the events of one request as they come.
type reply struct {
	limits
	scoring *sdk.Scoring
	// soFar has the latest figures that passed the checks.
	soFar sdk.Result

	// answered is set by the first event of any kind.
	answered, started, calling bool
	// prompt is what Started counted, or 0.
	prompt, processed, scored int
	tokens, deltas, idle      int
	text, weight              int
}

func (b *backend) newReply(r *sdk.Request, scoring *sdk.Scoring) *reply {
	completion := min(b.context(), maxReplyTokens, r.MaxTokens.Or(maxReplyTokens))
	return &reply{
		limits:  limits{guard: b.guard, id: r.ID, began: time.Now(), context: b.context(), completion: completion},
		scoring: scoring, processed: -1,
	}
}

// check returns the event as the server may see it, or nil. After an error the reply cannot go on.
func (r *reply) check(event sdk.Event) (sdk.Event, error) {
	r.answered = true
	var err error
	switch e := event.(type) {
	case sdk.Started:
		event = r.start(e)
	case sdk.Progress:
		event = r.advance(e)
	case sdk.Scored:
		event, err = r.score(e)
	case sdk.Delta:
		if err = r.add(e); r.soFar.Usage != e.Usage || r.soFar.Timings != e.Timings {
			e.Usage, e.Timings = r.soFar.Usage, r.soFar.Timings
			event = e
		}
	}
	if event == nil {
		r.idle++
	}
	switch {
	case err != nil:
	case r.idle > spareEvents+r.completion:
		err = malformed("%d events said nothing new", r.idle)
	case r.weight > maxReplyBytes:
		err = malformed("the reply is over %d MiB", maxReplyBytes>>20)
	default:
		return event, nil
	}
	r.soFar = sdk.Result{}
	return nil, err
}

func (r *reply) start(e sdk.Started) sdk.Event {
	if r.started {
		return nil
	}
	r.started, r.soFar = true, sdk.Result{Usage: sdk.Usage{Prompt: e.Prompt, Cached: e.Cached}}
	r.enforce(&r.soFar.Usage, &r.soFar.Timings)
	r.prompt = r.soFar.Usage.Prompt
	return sdk.Started{Prompt: r.prompt, Cached: r.soFar.Usage.Cached}
}

func (r *reply) advance(e sdk.Progress) sdk.Event {
	if r.prompt == 0 {
		return nil // Progress towards an unknown total tells nothing.
	}
	if e.Processed < 0 || e.Processed > r.prompt {
		r.drop(fmt.Errorf("%d tokens of a prompt of %d cannot have been read", e.Processed, r.prompt))
	} else if err := r.checkDurations(sdk.Timings{Prefill: sdk.Some(e.Elapsed)}); err != nil {
		r.drop(err)
	} else if e.Processed > r.processed {
		r.processed = e.Processed
		return e
	}
	return nil
}

func (r *reply) score(e sdk.Scored) (sdk.Event, error) {
	if r.scoring == nil {
		return nil, nil
	}
	if r.scored++; r.scored >= r.prompt || len(e.Top) > r.scoring.Top {
		return nil, malformed("more scores than were asked for, in a prompt of %d tokens", r.prompt)
	}
	return e, r.checkLogprobs(e.Logprob, e.Top)
}

func (r *reply) add(e sdk.Delta) error {
	text := len(e.Bytes) + len(e.Reasoning)
	for _, call := range e.Calls {
		if r.calling = r.calling || call.Name != ""; !r.calling {
			return malformed("a call has no name")
		}
		text += len(call.ID) + len(call.Name) + len(call.Arguments)
	}
	for _, token := range e.Tokens {
		if err := r.checkLogprobs(token.Logprob, token.Top); err != nil {
			return err
		}
	}
	if text+len(e.Tokens) == 0 {
		r.idle++
	} else {
		r.deltas++
	}
	r.tokens, r.text = r.tokens+len(e.Tokens), r.text+text
	r.weight += text + tokenWeight*(len(e.Tokens)+len(e.Calls))
	if room := r.completion + spareTokens; r.tokens > r.completion || r.deltas > deltasPerToken*room || r.text > bytesPerToken*room {
		return malformed("the reply runs past its limit of %d tokens", r.completion)
	}
	r.soFar.Usage, r.soFar.Timings = e.Usage, e.Timings
	r.enforce(&r.soFar.Usage, &r.soFar.Timings)
	return nil
}

// checkLogprobs validates the log probabilities of one position. They cannot be marked unknown, so a bad one is an
// error.
func (r *reply) checkLogprobs(logprob float64, top []sdk.Candidate) error {
	highest := logprob
	for _, c := range top {
		highest = max(highest, c.Logprob) // max passes a NaN on.
		r.weight += tokenWeight + len(c.Bytes)
	}
	// Rounding may lift a certain token just above 0.
	if math.IsNaN(highest) || highest > 0.01 {
		return malformed("%v is not a log probability", highest)
	}
	return nil
}

func (r *reply) finish(result *sdk.Result, cancelled bool) error {
	reason := result.Finish.Reason
	if reason < sdk.FinishEOS || reason > sdk.FinishCancelled || reason == sdk.FinishCancelled && !cancelled {
		r.soFar = sdk.Result{}
		return malformed("the reply ended without a reason")
	}
	r.enforce(&result.Usage, &result.Timings)
	return nil
}
