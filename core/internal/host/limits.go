package host

import (
	"fmt"
	"time"

	"github.com/tacho/tacho/sdk"
)

const (
	// clockSlack allows for a server that rounds each duration to 10 ms. Its clock may also run 1% fast.
	clockSlack        = 50 * time.Millisecond
	maxDraftsPerToken = 1 << 10
)

// limits are what one call can have cost.
type limits struct {
	guard *guard
	id    string
	began time.Time
	// context bounds the prompt and the completion together, and completion that alone.
	context, completion int
	warned              bool
}

// enforce makes impossible figures unknown. Durations go with their counts, or they would skew the rates.
func (l *limits) enforce(u *sdk.Usage, t *sdk.Timings) {
	if err := l.checkCounts(*u, t.DecodeTokens); err != nil {
		*u, *t = sdk.Usage{}, sdk.Timings{}
		l.drop(err)
	} else if err := l.checkDurations(*t); err != nil {
		*t = sdk.Timings{}
		l.drop(err)
	} else if err := (sdk.Result{Timings: sdk.Timings{Decode: t.Decode, DraftSaved: t.DraftSaved}}).Check(); err != nil {
		t.DraftSaved = sdk.Opt[time.Duration]{} // It is an estimate, so it says nothing against the clocks.
		l.drop(err)
	}
}

func (l *limits) drop(why error) {
	if !l.warned {
		l.warned = true
		l.guard.warn("the engine reported impossible figures, which are dropped", "id", l.id, "reason", why)
	}
}

func (l *limits) checkCounts(u sdk.Usage, decoded int) error {
	switch err := (sdk.Result{Usage: u, Timings: sdk.Timings{DecodeTokens: decoded}}).Check(); {
	case err != nil:
		return err
	case u.Completion > l.completion:
		return fmt.Errorf("%d completion tokens is more than the limit of %d", u.Completion, l.completion)
	// The last token is sampled and never read, so it needs no room.
	case u.Prompt+max(u.Completion-1, 0) > l.context:
		return fmt.Errorf("%d prompt and %d completion tokens do not fit in %d", u.Prompt, u.Completion, l.context)
	case u.Drafted > maxDraftsPerToken*(u.Completion+1):
		return fmt.Errorf("%d drafted tokens are too many for a completion of %d", u.Drafted, u.Completion)
	}
	return nil
}

func (l *limits) checkDurations(t sdk.Timings) error {
	if err := (sdk.Result{Timings: sdk.Timings{Queue: t.Queue, Prefill: t.Prefill, Decode: t.Decode, Recompute: t.Recompute}}).Check(); err != nil {
		return err
	}
	claimed, took := t.Queue.Or(0)+t.Prefill.Or(0)+t.Decode.Or(0), time.Since(l.began)
	if claimed > took+took/100+clockSlack {
		return fmt.Errorf("durations of %v do not fit in a call of %v", claimed, took)
	}
	return nil
}
