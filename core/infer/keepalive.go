package infer

import (
	"context"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
)

// acquire loads the model and holds it for a request. Only an admin's KeepAlive is honoured, since another key could
// use it to unload a model that others need, or to hold memory against the config.
func (c Call) acquire(ctx context.Context, model *pool.Model, clock *report.ModelClock) (*pool.Instance, error) {
	instance, err := model.AcquireTimed(ctx, clock)
	if d, asked := c.KeepAlive.Get(); asked && err == nil && c.Caller.Admin {
		instance.KeepAlive(d)
	}
	return instance, err
}

// Load loads the named model, as a request for it would.
func (s *Service) Load(ctx context.Context, call Call, name string) error {
	_, err := s.WithVocabulary(ctx, call, name, func(context.Context, *Vocabulary) (any, error) { return nil, nil })
	return err
}
