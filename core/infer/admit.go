package infer

import (
	"context"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// maxInFlight bounds one model's sequences, running and waiting together.
const maxInFlight = 2048

// pass is a request's leave to run.
type pass struct {
	ledger *ledger
	places int
}

// admit takes that many places in a model's queue, and returns the context to run under. The caller must call leave.
func (s *Service) admit(ctx context.Context, _ Call, model *pool.Model, places int) (context.Context, *pass, error) {
	p := &pass{s.ledger(model), places}
	if p.ledger.inFlight.Add(int64(places)) > maxInFlight {
		p.leave()
		return nil, nil, sdk.Errorf(sdk.Overloaded, "the queue of model %q is full; try again shortly", model.Name)
	}
	return ctx, p, nil
}

// advance is told the latest of one of the request's sequences.
func (p *pass) advance(int, report.Sequence) {}

// settle is told what the request cost.
func (p *pass) settle(report.Figures) {}

// leave gives the places back.
func (p *pass) leave() { p.ledger.inFlight.Add(-int64(p.places)) }
