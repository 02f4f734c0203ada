package sched

import (
	"errors"

	"github.com/tacho/tacho/sdk"
)

// ErrDeviceLost is an error after which a Model can compute nothing more. Wrap it with its cause.
var ErrDeviceLost = errors.New("the device was lost")

// Lose ends every request, present and future, with the cause as an Unavailable error, and stops using the
// models. It may be called from any goroutine, also while a Step is stuck for good.
func (s *Scheduler) Lose(cause error) {
	s.lose(sdk.Errorf(sdk.Unavailable, "%v", cause))
}

// notice passes on an error of either model.
func (s *Scheduler) notice(err error) error {
	if !errors.Is(err, ErrDeviceLost) {
		return err
	}
	if s.alive.Err() == nil && s.config.Lost != nil {
		s.config.Lost(err)
	}
	s.Lose(err)
	return sdk.Errorf(sdk.Unavailable, "%v", err)
}

// failed is notice for an error that no request is told of.
func (s *Scheduler) failed(err error) { _ = s.notice(err) }
