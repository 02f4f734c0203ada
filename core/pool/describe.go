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
	// inspectAgain is long, so that a hub that hangs does not hold up every listing.
	inspectAgain = 10 * time.Minute
	// inspectors is how many models are inspected at a time.
	inspectors = 8
	listWait   = 1500 * time.Millisecond
)

// Description is what is known of a model without loading it. Its ChatTemplate is the one in force.
type Description struct {
	sdk.Info
	// Inspected is false if the engine could not look at the model, and only the config has spoken.
	Inspected bool
	// Skills is unknown without a template, as on an engine that renders chats itself.
	Skills sdk.Opt[chat.Skills]
	// Err is what is wrong with a found model's files, or nil.
	Err *UnavailableError
}

// Describe answers from the last load or, before that, from the engine's look at the model's headers.
// It downloads no weights.
func (m *Model) Describe() Description { return DescribeAll([]*Model{m})[0] }

// DescribeAll is [Model.Describe] for a list. If there are more models to inspect than it takes at a time, it waits
// only for listWait. The rest are described by their config until their turn has come. See [inspections].
func DescribeAll(models []*Model) []Description {
	inspectAll(models)
	descriptions := make([]Description, len(models))
	for i, m := range models {
		descriptions[i] = *m.runner().known()
	}
	return descriptions
}

// InspectFound is [DescribeAll] for the found ones among the models, so that the [Status] of a broken one says so.
func InspectFound(models []*Model) {
	inspectAll(slices.DeleteFunc(slices.Clone(models), func(m *Model) bool { return !m.Config.Found }))
}

func inspectAll(models []*Model) {
	var runners []*runner
	for _, m := range models {
		if r := m.runner(); r.wantsInspecting() {
			runners = append(runners, r)
		}
	}
	// A model's entries come in a row.
	if runners = slices.Compact(runners); len(runners) <= inspectors {
		var working sync.WaitGroup
		for _, r := range runners {
			working.Go(func() { r.learnDescription(nil) })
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

func (r *runner) known() *Description {
	if d := r.description.Load(); d != nil {
		return d
	}
	d := r.describe(sdk.Info{Context: r.recipe.Context, Parallel: r.recipe.Parallel}, false)
	d.Err = r.flaw()
	return d
}

// failedInspection is when an engine could not look at a model, and why.
type failedInspection struct {
	at    time.Time
	cause error
}

// flaw is what is wrong with the files of a found model that has never loaded, or nil.
func (r *runner) flaw() *UnavailableError {
	cause := r.recipe.Unchecked
	if failed := r.inspectFailed.Load(); failed != nil {
		cause = failed.cause
	}
	if !r.recipe.fromFolder() || cause == nil || r.description.Load() != nil {
		return nil
	}
	return r.unavailable(cause, 0)
}

func (r *runner) wantsInspecting() bool {
	failed := r.inspectFailed.Load()
	switch {
	case r.description.Load() != nil || r.recipe.fromFolder() && r.recipe.Unchecked != nil:
		return false
	case failed == nil:
		return true
	}
	// The engine's word on a found model holds until its files change, and then the model has a new runner.
	kind := sdk.AsError(failed.cause).Kind
	final := r.recipe.Found && (kind == sdk.Invalid || kind == sdk.Unsupported)
	return !final && time.Since(failed.at) > inspectAgain
}

func (r *runner) learnDescription(idle host.Idle) {
	r.inspecting.Lock()
	defer r.inspecting.Unlock()
	if !r.wantsInspecting() {
		return
	}
	if info, err := r.inspect(r.pool.ctx, idle); err != nil {
		r.inspectFailed.Store(&failedInspection{time.Now(), err})
		r.log.Debug("the model cannot be inspected", "error", err)
	} else {
		// A load that finished meanwhile knows better.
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
		d.ChatTemplate, d.Skills = template.Source(), sdk.Some(template.Skills())
	}
	return d
}

func (r *runner) inspect(ctx context.Context, idle host.Idle) (sdk.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	spec := r.recipe.Spec()
	if r.recipe.Source != "" {
		var err error
		if spec.Source, err = r.peek(ctx, r.pool.hub, r.recipe.Source); err != nil {
			return sdk.Info{}, err
		}
	}
	launcher := r.launcher(nil)
	launcher.Idle = idle
	chosen, err := launcher.Choose(ctx, r.recipe.Engine, spec)
	if r.remember(chosen.Engine); err != nil {
		return sdk.Info{}, err
	}
	launcher.Done(chosen)
	info := chosen.Info
	info.Abilities.Draft = info.Abilities.Draft || r.recipe.Draft.Source != ""
	return info, nil
}
