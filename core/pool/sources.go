package pool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// download leaves the chosen engine running, unless it fails.
func (r *runner) download(ctx context.Context) (spec sdk.ModelSpec, chosen host.Choice, err error) {
	spec = r.recipe.Spec()
	spec.Cache = r.recipe.cache
	spec.Source, chosen, err = r.fetch(ctx, cmp.Or(r.recipe.Engine, r.proven), r.recipe.Source)
	if r.remember(chosen.Engine); err != nil {
		return spec, chosen, err
	}
	if draft := r.recipe.Draft.Source; draft != "" {
		var drafter host.Choice
		if spec.Draft.Source, drafter, err = r.fetch(ctx, chosen.Engine, draft); err == nil {
			drafter.Process.Kill()
		} else {
			err = sdk.Errorf(sdk.Unavailable, "the draft model: %v", err)
		}
	}
	if err == nil {
		spec.Options, err = r.localOptions(ctx, chosen.Process.Plugin.Options)
	}
	if err != nil {
		chosen.Process.Kill()
	}
	return spec, chosen, err
}

// fetch brings a source onto this machine, once an engine has seen that it can serve it.
func (r *runner) fetch(ctx context.Context, engine, written string) (sdk.Source, host.Choice, error) {
	if written == "" {
		chosen, err := r.launcher(r.relaunch).Choose(ctx, engine, r.recipe.Spec())
		return sdk.Source{}, chosen, err
	}
	source, err := hub.ParseSource(written, r.recipe.dir)
	if err != nil {
		return sdk.Source{}, host.Choice{}, err
	}
	snapshot, err := r.pool.hub.Resolve(ctx, source)
	if err != nil {
		return sdk.Source{}, host.Choice{}, sourceError{err}
	}
	chosen, err := r.launcher(r.relaunch).Fetch(ctx, engine, snapshot, r.recipe.Spec())
	return snapshot.Source, chosen, err
}

// peek finds a source's small files, and downloads no weights.
func (r *runner) peek(ctx context.Context, written string) (sdk.Source, error) {
	source, err := hub.ParseSource(written, r.recipe.dir)
	if err != nil {
		return sdk.Source{}, err
	}
	snapshot, err := r.pool.hub.Peek(ctx, source)
	if err != nil {
		return sdk.Source{}, err
	}
	return snapshot.Source, nil
}

// localOptions returns the model's options with each source among them downloaded, and replaced by its path.
func (r *runner) localOptions(ctx context.Context, schema sdk.Schema) (sdk.Values, error) {
	options := maps.Clone(r.recipe.Options)
	for name, value := range options {
		if field, _ := schema.Lookup(name); field.Type == sdk.TypeSource {
			var err error
			if options[name], err = r.localValue(ctx, field, value); err != nil {
				return nil, fmt.Errorf("the option %s: %w", name, err)
			}
		}
	}
	return options, nil
}

// localValue takes a source, or a list of them.
func (r *runner) localValue(ctx context.Context, field sdk.Field, value any) (_ any, err error) {
	if list, ok := value.([]any); ok {
		paths := make([]any, len(list))
		for i := 0; i < len(list) && err == nil; i++ {
			paths[i], err = r.localValue(ctx, field, list[i])
		}
		return paths, err
	}
	written, _ := value.(string)
	if slices.Contains(field.Choices, written) {
		return written, nil
	}
	source, err := hub.ParseSource(written, r.recipe.dir)
	if err != nil {
		return nil, err
	}
	snapshot, err := r.pool.hub.ResolveAddOn(ctx, source)
	if err != nil {
		return nil, sourceError{err}
	}
	return snapshot.Source.Path, nil
}
