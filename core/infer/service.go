package infer

import (
	"fmt"
	"slices"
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
	// rescan, which may be nil, looks for new files and returns the catalog with them.
	rescan func() *pool.Catalog
	// histories holds an *explain.History under each model's name, so that it survives a reload.
	histories *sync.Map
	// limiters holds a *limiter under each key's name, for the same reason.
	limiters *sync.Map
	// scoped says that a key, or a request with a cache_salt, has used an engine that has one cache for all.
	scoped *atomic.Bool
	// refusedDefaults has each model and key that warnOfDefault has logged.
	refusedDefaults *sync.Map
	windows         *windows
}

// New returns a service.
func New(models *pool.Pool, reporter *report.Reporter) *Service {
	return &Service{
		pool: models, catalog: models.Catalog(), reporter: reporter,
		histories: new(sync.Map), limiters: new(sync.Map), scoped: new(atomic.Bool), refusedDefaults: new(sync.Map), windows: new(windows),
	}
}

// With returns the service for the models of a reloaded config. It shares all its state with s.
func (s *Service) With(catalog *pool.Catalog, rescan func() *pool.Catalog) *Service {
	next := *s
	next.catalog, next.rescan = catalog, rescan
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

// Entries lists each name under which the caller may use a model: its own, its presets' and their aliases.
func (s *Service) Entries(caller Caller) []*pool.Model {
	return slices.DeleteFunc(slices.Clone(s.catalog.Entries()), func(m *pool.Model) bool { return !caller.mayUse(m) })
}

// Models lists the caller's models, each under the first of its [Service.Entries].
func (s *Service) Models(caller Caller) []*pool.Model {
	return slices.CompactFunc(s.Entries(caller), func(a, b *pool.Model) bool { return a.Name == b.Name })
}

// UnknownModelError is a name that no model has, or none that the caller may use.
type UnknownModelError struct{ Cause error }

func (e *UnknownModelError) Error() string { return e.Cause.Error() }
func (e *UnknownModelError) Unwrap() error { return e.Cause }

// Failure leaves out the name, which is the client's text.
func (e *UnknownModelError) Failure() report.Failure {
	return "the request names a model that the server does not have, or that its key may not use"
}

// Find returns the model or preset with that name, if the caller may use it.
func (s *Service) Find(caller Caller, name string) (*pool.Model, error) {
	if m := s.catalog.Find(name); m != nil && caller.mayUse(m) {
		return m, nil
	}
	if name != "" && s.rescan != nil {
		return s.With(s.rescan(), nil).Find(caller, name)
	}
	if models := s.Models(caller); name == "" && len(models) == 1 {
		return models[0], nil
	}
	choices := listNames(s.Entries(caller), name)
	if name == "" {
		return nil, refusal(sdk.Invalid, "model", "model is required: %s", choices)
	}
	return nil, &UnknownModelError{refusal(sdk.Invalid, "model", "there is no model %.200q: %s", name, choices)}
}

// listNames lists the models for an error message. Of more than a screenful, it takes those that sort nearest to the
// name that was asked for.
func listNames(entries []*pool.Model, asked string) string {
	const most = 20
	var names []string
	for _, m := range entries {
		if m.ID == m.Target {
			names = append(names, m.ID)
		}
	}
	switch {
	case len(names) == 0:
		return "there are no models yet"
	case len(names) <= most:
		return "the models are " + strings.Join(names, ", ")
	}
	slices.Sort(names)
	near, _ := slices.BinarySearch(names, asked)
	first := min(max(near-most/2, 0), len(names)-most)
	return fmt.Sprintf("the models are %s and %d more, which /v1/models lists", strings.Join(names[first:first+most], ", "), len(names)-most)
}

// Reject records a request that was refused before it could start. The record has the model that it named, if the
// caller may use that one.
func (s *Service) Reject(call Call, model *string, err error) {
	record := call.record("", err)
	if model != nil {
		if m, unknown := s.With(s.catalog, nil).Find(call.Caller, *model); unknown == nil {
			record.Model = m.Name
		}
	}
	s.reporter.Finish(record)
}

func refusal(kind sdk.ErrorKind, param, format string, args ...any) error {
	return report.Refuse(kind, param, format, args...)
}
