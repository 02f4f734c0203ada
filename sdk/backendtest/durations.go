package backendtest

import (
	"context"
	"fmt"
	"time"

	"github.com/tacho/tacho/sdk"
)

// checkDurations checks that the engine's phases fit inside the times that the host saw, which holds however slow
// either is.
func (s *session) checkDurations(context.Context) error {
	// Some servers round to hundredths of a second, and another machine's clock may run a little fast.
	exceeds := func(claimed, seen time.Duration) bool { return claimed > seen+seen/100+15*time.Millisecond }
	var waits, decodes []span
	timed := false
	err := s.inEachReply(func(r *reply) error {
		t := r.Timings
		if err := (sdk.Result{Timings: sdk.Timings{Queue: t.Queue, Prefill: t.Prefill, Decode: t.Decode}}).Check(); err != nil {
			return err
		}
		timed = timed || t.Queue.IsSet() || t.Prefill.IsSet() || t.Decode.IsSet()
		wait, decode := t.Queue.Or(0)+t.Prefill.Or(0), t.Decode.Or(0)
		switch {
		case exceeds(wait+decode, r.took):
			return fmt.Errorf("the times Queue %v, Prefill %v and Decode %v add up to more than the %v that the call took", t.Queue, t.Prefill, t.Decode, r.took)
		case len(r.deltas) == 0:
			return nil
		case exceeds(wait, r.arrivals[0]):
			return fmt.Errorf("the times Queue %v and Prefill %v should end with the first token, which had arrived after %v", t.Queue, t.Prefill, r.arrivals[0])
		}
		if t.Queue.IsSet() && t.Prefill.IsSet() {
			waits = append(waits, span{wait, r.arrivals[0]})
		}
		if t.Decode.IsSet() && len(r.deltas) >= 4 {
			decodes = append(decodes, span{decode, r.arrivals[len(r.deltas)-1] - r.arrivals[0]})
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case !timed:
		return skip("the engine reports no durations")
	case mostlyShort(waits, 50*time.Millisecond):
		return fmt.Errorf("the times Queue and Prefill are too short: %v, when the first token took %v. Check the unit", waits[0].claimed, waits[0].seen)
	case mostlyShort(decodes, 20*time.Millisecond):
		return fmt.Errorf("the time Decode is too short: %v, for tokens that arrived over %v. Check the unit", decodes[0].claimed, decodes[0].seen)
	}
	return nil
}

// span is a phase by the engine's clock, and by the host's.
type span struct{ claimed, seen time.Duration }

// mostlyShort reports that three spans in four are far shorter than the host saw. A busy machine may delay any single
// one.
func mostlyShort(spans []span, transit time.Duration) bool {
	short := 0
	for _, s := range spans {
		if s.seen > 4*s.claimed+transit {
			short++
		}
	}
	return short >= max(3, len(spans)*3/4)
}
