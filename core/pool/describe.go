package pool

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/sdk"
)

const (
	inspectTimeout = 10 * time.Second
	// inspectRetry is the wait before a failed inspection is retried. It is long, so that an unresponsive hub does not
	// delay every listing.
	inspectRetry = 10 * time.Minute
	// maxInspections is how many models are inspected at a time.
	maxInspections = 8
	listWait       = 1500 * time.Millisecond
)

// Description is what is known of a model without loading it. Its ChatTemplate is the one in force.
type Description struct {
	sdk.Info
	// Inspected is false if the engine could not inspect the model, so that only the config's values are known.
	Inspected bool
	// Features is unknown without a template, as on an engine that renders chats itself.
	Features sdk.Opt[chat.Features]
	// Err is what is wrong with a found model's files, or nil.
	Err *UnavailableError
}

// Describe returns what the last load reported or, before any load, what the engine reads in the model's headers. It
// downloads no weights.
func (m *Model) Describe() Description { return DescribeAll([]*Model{m})[0] }

// DescribeAll is [Model.Describe] for a list. If more than maxInspections models need inspecting, they are queued in
// [inspections] and it waits at most listWait. Those still in the queue are described from their config.
func DescribeAll(models []*Model) []Description {
	inspectAll(models)
	descriptions := make([]Description, len(models))
	for i, m := range models {
		descriptions[i] = *m.runner().currentDescription()
	}
	return descriptions
}

// InspectFound inspects the models that were found in folders, so that the [Status] of a damaged one has its error.
func InspectFound(models []*Model) {
	inspectAll(slices.DeleteFunc(slices.Clone(models), func(m *Model) bool { return !m.Config.Found }))
}

func inspectAll(models []*Model) {
	var runners []*runner
	for _, m := range models {
		if r := m.runner(); r.needsInspection() {
			runners = append(runners, r)
		}
	}
	// The entries of one model are adjacent, so Compact removes repeated runners.
	if runners = slices.Compact(runners); len(runners) <= maxInspections {
		var working sync.WaitGroup
		for _, r := range runners {
			working.Go(func() { r.inspectOnce(nil) })
		}
		working.Wait()
		return
	}
	deadline := time.After(listWait)
	for _, end := range runners[0].pool.inspections.add(runners) {
		select {
		case <-end:
		case <-deadline:
			return
		}
	}
}

func (r *runner) currentDescription() *Description {
	if d := r.description.Load(); d != nil {
		return d
	}
	d := r.describe(sdk.Info{Context: r.settings.Context, Parallel: r.settings.Parallel}, false)
	d.Err = r.fileError()
	return d
}

// failedInspection records when and why an engine could not inspect a model.
type failedInspection struct {
	at    time.Time
	cause error
}

// fileError is what is wrong with the files of a found model that has never loaded, or nil.
func (r *runner) fileError() *UnavailableError {
	cause := r.settings.Unchecked
	if failed := r.inspectFailed.Load(); failed != nil {
		cause = failed.cause
	}
	if !r.settings.fromFolder() || cause == nil || r.description.Load() != nil {
		return nil
	}
	return r.unavailable(cause, 0)
}

func (r *runner) needsInspection() bool {
	failed := r.inspectFailed.Load()
	switch {
	case r.description.Load() != nil || r.settings.fromFolder() && r.settings.Unchecked != nil:
		return false
	case failed == nil:
		return true
	}
	// An engine's refusal of a found model is final. If the files change, the model gets a new runner.
	kind := sdk.AsError(failed.cause).Kind
	final := r.settings.Found && (kind == sdk.Invalid || kind == sdk.Unsupported)
	return !final && time.Since(failed.at) > inspectRetry
}

func (r *runner) inspectOnce(idle host.Idle) {
	r.inspecting.Lock()
	defer r.inspecting.Unlock()
	if !r.needsInspection() {
		return
	}
	if info, err := r.inspect(r.pool.ctx, idle); err != nil {
		r.inspectFailed.Store(&failedInspection{time.Now(), err})
		r.log.Debug("the model cannot be inspected", "error", err)
	} else {
		// A load that finished meanwhile has stored a fuller description.
		r.description.CompareAndSwap(nil, r.describe(info, true))
	}
}

func (r *runner) describe(info sdk.Info, inspected bool) *Description {
	template, _ := r.template(info) // A model without one is described as unable to chat.
	return newDescription(info, template, inspected)
}

func newDescription(info sdk.Info, template *chat.Template, inspected bool) *Description {
	d := &Description{Info: info, Inspected: inspected}
	if d.ChatTemplate = ""; template != nil {
		d.ChatTemplate, d.Features = template.Source(), sdk.Some(template.Features())
	}
	return d
}

func (r *runner) inspect(ctx context.Context, idle host.Idle) (sdk.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var source sdk.Source
	if r.settings.Source != "" {
		var err error
		if source, err = r.peek(ctx, r.pool.hub, r.settings.Source); err != nil {
			return sdk.Info{}, err
		}
	}
	launcher := r.launcher(nil)
	launcher.Idle = idle
	chosen, err := launcher.Choose(ctx, r.settings.Model, source)
	if r.recordEngine(chosen.Engine); err != nil {
		return sdk.Info{}, err
	}
	launcher.Release(chosen)
	info := chosen.Info
	info.Abilities.Draft = info.Abilities.Draft || r.settings.Draft.Source != ""
	return info, nil
}
