package backendtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/tacho/tacho/sdk"
)

// checkWaits covers the figures that say where a phase's time went.
func (s *session) checkWaits(context.Context) error {
	told := false
	err := s.inEachReply(func(r *reply) error {
		all := []sdk.Timings{r.Timings}
		for _, d := range r.deltas {
			all = append(all, d.Timings)
		}
		for _, t := range all {
			named := sdk.Timings{
				Prepare: t.Prepare, Busy: t.Busy, Prefix: t.Prefix, Restore: t.Restore, PrefillWait: t.PrefillWait,
				Recompute: t.Recompute, OthersPrefill: t.OthersPrefill, Preempted: t.Preempted,
				BatchSize: t.BatchSize, BandwidthShare: t.BandwidthShare,
			}
			if named == (sdk.Timings{}) {
				continue
			}
			told, named.Queue, named.Prefill, named.Decode = true, t.Queue, t.Prefill, t.Decode
			switch err := (sdk.Result{Timings: named}).Check(); {
			case err != nil:
				return err
			case s.info.Parallel > 0 && t.BatchSize.Or(0) > float64(s.info.Parallel):
				return fmt.Errorf("Timings.BatchSize is %v, and Info.Parallel only %d. Count requests, not tokens", t.BatchSize, s.info.Parallel)
			case t.BandwidthShare.IsSet() && !s.info.Bandwidth.IsSet():
				return errors.New("Timings.BandwidthShare is a part of Info.Bandwidth, so give that too")
			}
		}
		return nil
	})
	if err == nil && !told {
		return skip("the engine names no part of its durations")
	}
	return err
}
