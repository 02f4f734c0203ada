package infer

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Service runs requests on a pool's models.
type Service struct {
	pool     *pool.Pool
	catalog  *pool.Catalog
	reporter *report.Reporter
	// histories holds an *explain.History under each model's name, so that it outlasts a reload.
	histories *sync.Map
	// accounts holds an *account under each key's name, likewise.
	accounts *sync.Map
	// scoped says that a key, or a request with a cache_salt, has used an engine that has one cache for all.
	scoped *atomic.Bool
	// refusedDefaults has the models and keys of which the log has warned.
	refusedDefaults *sync.Map
}

// New returns a service.
func New(models *pool.Pool, reporter *report.Reporter) *Service {
	return &Service{
		pool: models, catalog: models.Catalog(), reporter: reporter,
		histories: new(sync.Map), accounts: new(sync.Map), scoped: new(atomic.Bool), refusedDefaults: new(sync.Map),
	}
}

// With returns the service for the models of another config.
func (s *Service) With(catalog *pool.Catalog) *Service {
	next := *s
	next.catalog = catalog
	return &next
}

func (s *Service) history(model *pool.Model) *explain.History {
	h, ok := s.histories.Load(model.Name)
	if !ok {
		h, _ = s.histories.LoadOrStore(model.Name, new(explain.History))
	}
	return h.(*explain.History)
}

// Snapshot is [pool.Pool.Snapshot].
func (s *Service) Snapshot(models ...*pool.Model) ([]pool.Status, report.Memory) {
	return s.pool.Snapshot(models...)
}

// Models lists those that the caller may use.
func (s *Service) Models(caller Caller) (models []*pool.Model) {
	for _, m := range s.catalog.Models() {
		if caller.mayUse(m.Name) {
			models = append(models, m)
		}
	}
	return models
}

// Entries lists each name under which the caller may use a model: its own, its presets' and its aliases.
func (s *Service) Entries(caller Caller) []*pool.Model { return s.Models(caller) }

// UnknownModelError is a name that no model has, or none that the caller may use.
type UnknownModelError struct{ Cause error }

func (e *UnknownModelError) Error() string { return e.Cause.Error() }
func (e *UnknownModelError) Unwrap() error { return e.Cause }

// Failure leaves out the name, which is the client's text.
func (e *UnknownModelError) Failure() report.Failure {
	return "the request names a model that the server does not have, or that its key may not use"
}

// Find returns the model that a request means.
func (s *Service) Find(caller Caller, name string) (*pool.Model, error) {
	if m := s.catalog.Find(name); m != nil && caller.mayUse(m.Name) {
		return m, nil
	}
	models := s.Models(caller)
	if name == "" && len(models) == 1 {
		return models[0], nil
	}
	var names []string
	for _, m := range models {
		names = append(names, m.Name)
	}
	choices := "the models are " + strings.Join(names, ", ")
	if name == "" {
		return nil, refusal(sdk.Invalid, "model", "model is required: %s", choices)
	}
	return nil, &UnknownModelError{refusal(sdk.Invalid, "model", "there is no model %.200q: %s", name, choices)}
}

// Reject records a request that was refused before it could start, under the model that it named if its caller has that.
func (s *Service) Reject(call Call, model *string, err error) {
	record := call.record("", err)
	if model != nil {
		if m, unknown := s.Find(call.Caller, *model); unknown == nil {
			record.Model = m.Name
		}
	}
	s.reporter.Finish(record)
}

func refusal(kind sdk.ErrorKind, param, format string, args ...any) error {
	return report.Refuse(kind, param, format, args...)
}
