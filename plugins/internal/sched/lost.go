package sched

import (
	"errors"

	"github.com/tacho/tacho/sdk"
)

// ErrDeviceLost is an error after which a Model can compute nothing more. Wrap it with its cause.
var ErrDeviceLost = errors.New("the device was lost")

// Abort ends every request, present and future, with the cause as an Unavailable error, and stops using the models. Any
// goroutine may call it, even while a Step is stuck for good.
func (s *Scheduler) Abort(cause error) {
	s.abort(sdk.Errorf(sdk.Unavailable, "%v", cause))
}

// checkLost aborts the scheduler if err, from the target or the draft model, is an [ErrDeviceLost]. It returns the
// error to give to the request.
func (s *Scheduler) checkLost(err error) error {
	if !errors.Is(err, ErrDeviceLost) {
		return err
	}
	if s.alive.Err() == nil && s.config.Lost != nil {
		s.config.Lost(err)
	}
	s.Abort(err)
	return sdk.Errorf(sdk.Unavailable, "%v", err)
}

// failed is checkLost for an error that is reported to no request.
func (s *Scheduler) failed(err error) { _ = s.checkLost(err) }
