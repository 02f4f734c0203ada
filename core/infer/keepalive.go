package infer

import (
	"context"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
)

// acquire holds the model for a request. Only an admin's KeepAlive counts, as another key could use it to unload what others
// need, or to hold memory against the config.
func (c Call) acquire(ctx context.Context, model *pool.Model, clock *report.ModelClock) (*pool.Instance, error) {
	instance, err := model.AcquireTimed(ctx, clock)
	if d, asked := c.KeepAlive.Get(); asked && err == nil && c.Caller.Admin {
		instance.KeepAlive(d)
	}
	return instance, err
}

// Load loads the model that a request means, and asks nothing of it.
func (s *Service) Load(ctx context.Context, call Call, name string) error {
	_, err := s.WithVocabulary(ctx, call, name, func(context.Context, *Vocabulary) (any, error) { return nil, nil })
	return err
}
