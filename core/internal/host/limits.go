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

// limits are the bounds on the counts and durations that one call can report.
type limits struct {
	guard *guard
	id    string
	began time.Time
	// context bounds the prompt and the completion together, and completion that alone.
	context, completion int
	warned              bool
}

// enforce makes impossible figures unknown. If the counts are dropped, so are the durations, or the rates would be
// skewed.
func (l *limits) enforce(u *sdk.Usage, t *sdk.Timings) {
	if err := l.checkCounts(*u, t.DecodeTokens); err != nil {
		*u, *t = sdk.Usage{}, sdk.Timings{}
		l.drop(err)
	} else if err := l.checkDurations(*t); err != nil {
		*t = sdk.Timings{}
		l.drop(err)
	} else if err := (sdk.Result{Usage: *u, Timings: *t}).Check(); err != nil {
		*t = possibleDetails(*u, *t)
		l.drop(err)
	}
}

// details copies each group of timings that subdivides the queue, prefill and decode phases. A group is kept or dropped
// as a whole.
var details = []func(to *sdk.Timings, from sdk.Timings){
	func(to *sdk.Timings, from sdk.Timings) {
		to.Prepare, to.Busy, to.Prefix, to.Restore = from.Prepare, from.Busy, from.Prefix, from.Restore
	},
	func(to *sdk.Timings, from sdk.Timings) { to.PrefillWait = from.PrefillWait },
	func(to *sdk.Timings, from sdk.Timings) {
		to.OthersPrefill, to.Preempted = from.OthersPrefill, from.Preempted
	},
	func(to *sdk.Timings, from sdk.Timings) { to.BatchSize = from.BatchSize },
	func(to *sdk.Timings, from sdk.Timings) { to.BandwidthShare = from.BandwidthShare },
	func(to *sdk.Timings, from sdk.Timings) { to.DraftSaved = from.DraftSaved },
}

// possibleDetails keeps the durations of the phases, and each group of details that is consistent with them.
func possibleDetails(u sdk.Usage, reported sdk.Timings) sdk.Timings {
	kept := reported
	for _, set := range details {
		set(&kept, sdk.Timings{})
	}
	for _, set := range details {
		if set(&kept, reported); (sdk.Result{Usage: u, Timings: kept}).Check() != nil {
			set(&kept, sdk.Timings{})
		}
	}
	return kept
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
