package sched

import (
	"context"

	"github.com/tacho/tacho/sdk"
)

type guide struct{}

func (s *Scheduler) newGuide(_ context.Context, r *sdk.Request) (*guide, error) {
	if r.Constraint.Kind != sdk.Unconstrained || r.Reasoning.Budget.IsSet() {
		return nil, sdk.Errorf(sdk.Unsupported, "this engine has no constraints")
	}
	return nil, nil
}
