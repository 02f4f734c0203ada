package pool

import (
	"context"
	"time"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

const (
	inspectTimeout = 10 * time.Second
	// inspectAgain is long, so that a hub that hangs does not hold up every listing.
	inspectAgain = 10 * time.Minute
)

// Description is what is known of a model without loading it. Its ChatTemplate is the one in force.
type Description struct {
	sdk.Info
	// Inspected is false if the engine could not look at the model, and only the config has spoken.
	Inspected bool
}

// Describe answers from the last load or, before that, from the engine's look at the model's headers.
// It downloads no weights.
func (r *runner) Describe(ctx context.Context) Description {
	r.inspecting.Lock()
	defer r.inspecting.Unlock()
	if d := r.description.Load(); d != nil {
		return *d
	}
	if time.Since(r.inspectFailed) > inspectAgain && ctx.Err() == nil {
		info, err := r.inspect()
		if err == nil {
			// A load that finished meanwhile knows better.
			r.description.CompareAndSwap(nil, r.describe(info, true))
			return *r.description.Load()
		}
		r.inspectFailed = time.Now()
		r.log.Debug("the model cannot be inspected", "error", err)
	}
	return *r.describe(sdk.Info{Context: r.recipe.Context, Parallel: r.recipe.Parallel}, false)
}

func (r *runner) describe(info sdk.Info, inspected bool) *Description {
	template, _ := r.template(info) // A model without one is described as unable to chat.
	return newDescription(info, template, inspected)
}

func newDescription(info sdk.Info, template *chat.Template, inspected bool) *Description {
	if info.ChatTemplate = ""; template != nil {
		info.ChatTemplate = template.Source()
	}
	return &Description{info, inspected}
}

func (r *runner) inspect() (sdk.Info, error) {
	ctx, cancel := context.WithTimeout(r.pool.ctx, inspectTimeout)
	defer cancel()
	spec := r.recipe.Spec()
	if r.recipe.Source != "" {
		source, err := hub.ParseSource(r.recipe.Source, r.recipe.dir)
		if err != nil {
			return sdk.Info{}, err
		}
		snapshot, err := r.pool.hub.Peek(ctx, source)
		if err != nil {
			return sdk.Info{}, err
		}
		spec.Source = snapshot.Source
	}
	chosen, err := r.launcher(nil).Choose(ctx, r.recipe.Engine, spec)
	if r.remember(chosen.Engine); err != nil {
		return sdk.Info{}, err
	}
	chosen.Process.Kill()
	info := chosen.Info
	info.Abilities.Draft = info.Abilities.Draft || r.recipe.Draft.Source != ""
	return info, nil
}
