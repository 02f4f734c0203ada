package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// download leaves the chosen engine running, unless it fails. No safetensors are downloaded until the engine has
// accepted both the model and its draft.
func (r *runner) download(ctx context.Context) (spec sdk.ModelSpec, chosen host.Choice, err error) {
	spec = r.recipe.Spec()
	model, err := r.resolve(ctx, r.pool.hub, r.recipe.Source)
	if err != nil {
		return spec, chosen, err
	}
	spec.Source = model.Source
	chosen, err = r.launcher(r.relaunch).Choose(ctx, cmp.Or(r.recipe.Engine, r.proven), spec)
	if r.remember(chosen.Engine); err != nil {
		return spec, chosen, model.Explain(err)
	}
	if r.recipe.Draft.Source != "" {
		if spec.Draft.Source, err = r.fetchDraft(ctx, chosen.Engine, spec); err != nil {
			err = sdk.Errorf(sdk.Unavailable, "the draft model: %v", err)
		}
	} else if !spec.Draft.NoMTP {
		err = model.FetchHead(ctx, spec.Draft.MTP)
	}
	if err == nil {
		err = model.Fetch(ctx, chosen.Info.Files)
	}
	if err == nil {
		spec.Options, err = r.localOptions(ctx, chosen.Process.Plugin.Options)
	}
	if err != nil {
		chosen.Process.Kill()
	}
	spec.Cache = r.recipe.cache
	return spec, chosen, err
}

// resolve downloads what an engine needs to see of a source. A model without one has nothing to download.
func (r *runner) resolve(ctx context.Context, downloads *hub.Client, written string) (*hub.Snapshot, error) {
	if written == "" {
		return &hub.Snapshot{}, nil
	}
	source, err := hub.ParseSource(written, r.recipe.dir)
	if err != nil {
		return nil, err
	}
	snapshot, err := downloads.Resolve(ctx, source)
	if err != nil {
		return nil, sourceError{err}
	}
	return snapshot, nil
}

func (r *runner) fetchDraft(ctx context.Context, engine string, spec sdk.ModelSpec) (sdk.Source, error) {
	draft, err := r.resolve(ctx, r.pool.hub.OrDrafts(), r.recipe.Draft.Source)
	if err != nil {
		return sdk.Source{}, err
	}
	info, err := r.launcher(r.relaunch).InspectDraft(ctx, engine, spec, draft.Source)
	if err != nil {
		return sdk.Source{}, draft.Explain(err)
	}
	return draft.Source, draft.Fetch(ctx, info.Files)
}

// peek finds a source's small files, and downloads no weights.
func (r *runner) peek(ctx context.Context, downloads *hub.Client, written string) (sdk.Source, error) {
	source, err := hub.ParseSource(written, r.recipe.dir)
	if err != nil {
		return sdk.Source{}, err
	}
	snapshot, err := downloads.Peek(ctx, source)
	if err != nil {
		return sdk.Source{}, err
	}
	return snapshot.Source, nil
}

// localOptions returns the model's options with each source among them downloaded, and replaced by its path.
func (r *runner) localOptions(ctx context.Context, schema sdk.Schema) (sdk.Values, error) {
	options := r.recipe.OptionsFor(schema)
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
