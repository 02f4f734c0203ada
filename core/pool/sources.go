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

// download chooses the model's engine and downloads the model's files. On success the engine is left running. No
// safetensors are downloaded until the engine has accepted both the model and its draft.
func (r *runner) download(ctx context.Context) (spec sdk.ModelSpec, chosen host.Choice, err error) {
	spec = r.settings.Spec()
	model, err := r.resolve(ctx, r.pool.hub, r.settings.Source)
	if err != nil {
		return spec, chosen, err
	}
	m := r.settings.Model
	spec.Source, m.Engine = model.Source, cmp.Or(m.Engine, r.lastEngine)
	chosen, err = r.launcher(r.relaunchEnv).Choose(ctx, m, spec.Source)
	if r.recordEngine(chosen.Engine); err != nil {
		return spec, chosen, model.Explain(err)
	}
	if r.settings.Draft.Source != "" {
		if spec.Draft.Source, err = r.fetchDraft(ctx, chosen.Engine, spec.Source); err != nil {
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
	spec.Cache = r.settings.cache
	return spec, chosen, err
}

// resolve downloads what an engine needs to see of a source. A model without one has nothing to download.
func (r *runner) resolve(ctx context.Context, downloads *hub.Client, written string) (*hub.Snapshot, error) {
	if written == "" {
		return &hub.Snapshot{}, nil
	}
	source, err := hub.ParseSource(written, r.settings.dir)
	if err != nil {
		return nil, err
	}
	snapshot, err := downloads.Resolve(ctx, source)
	if err != nil {
		return nil, sourceError{err}
	}
	return snapshot, nil
}

func (r *runner) fetchDraft(ctx context.Context, engine string, source sdk.Source) (sdk.Source, error) {
	draft, err := r.resolve(ctx, r.pool.hub.OrDrafts(), r.settings.Draft.Source)
	if err != nil {
		return sdk.Source{}, err
	}
	info, err := r.launcher(r.relaunchEnv).InspectDraft(ctx, engine, r.settings.Model, source, draft.Source)
	if err != nil {
		return sdk.Source{}, draft.Explain(err)
	}
	return draft.Source, draft.Fetch(ctx, info.Files)
}

// peek finds a source's small files, and downloads no weights.
func (r *runner) peek(ctx context.Context, downloads *hub.Client, written string) (sdk.Source, error) {
	source, err := hub.ParseSource(written, r.settings.dir)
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
	options := r.settings.OptionsFor(schema)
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

// localValue downloads a source, or a list of sources, and returns the local paths.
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
	source, err := hub.ParseSource(written, r.settings.dir)
	if err != nil {
		return nil, err
	}
	snapshot, err := r.pool.hub.ResolveAddOn(ctx, source)
	if err != nil {
		return nil, sourceError{err}
	}
	return snapshot.Source.Path, nil
}
