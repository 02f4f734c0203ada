package pool

import (
	"context"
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
}

// Describe answers from the last load or, before that, from the engine's look at the model's headers.
// It downloads no weights.
func (m *Model) Describe() Description { return DescribeAll([]*Model{m})[0] }

// DescribeAll is [Model.Describe] for a list. If there are more models to inspect than it takes at a time, it waits
// only for listWait. The rest are described by their config until their turn has come.
func DescribeAll(models []*Model) []Description {
	queue := make(chan *runner, len(models))
	for _, m := range models {
		if r := m.runner(); r.wantsInspecting() {
			queue <- r
		}
	}
	close(queue)
	var deadline <-chan time.Time
	if len(queue) > inspectors {
		deadline = time.After(listWait)
	}
	var working sync.WaitGroup
	for range min(len(queue), inspectors) {
		working.Go(func() {
			idle := host.Idle{}
			defer idle.Close()
			for r := range queue {
				r.learnDescription(idle)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		working.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-deadline:
	}
	descriptions := make([]Description, len(models))
	for i, m := range models {
		descriptions[i] = *m.runner().known()
	}
	return descriptions
}

func (r *runner) known() *Description {
	if d := r.description.Load(); d != nil {
		return d
	}
	return r.describe(sdk.Info{Context: r.recipe.Context, Parallel: r.recipe.Parallel}, false)
}

func (r *runner) wantsInspecting() bool {
	failed := r.inspectFailed.Load()
	return r.description.Load() == nil && (failed == nil || time.Since(*failed) > inspectAgain)
}

func (r *runner) learnDescription(idle host.Idle) {
	r.inspecting.Lock()
	defer r.inspecting.Unlock()
	if !r.wantsInspecting() {
		return
	}
	if info, err := r.inspect(r.pool.ctx, idle); err != nil {
		r.inspectFailed.Store(new(time.Now()))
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
