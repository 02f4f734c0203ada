package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// Download brings all that a load needs onto this machine, and returns what the engine would be asked to open.
func (m *Model) Download(ctx context.Context) (sdk.ModelSpec, error) {
	spec, chosen, err := m.download(ctx)
	if err == nil {
		chosen.Process.Kill()
	}
	return spec, err
}

// download leaves the chosen engine running, unless it fails.
func (m *Model) download(ctx context.Context) (spec sdk.ModelSpec, chosen host.Choice, err error) {
	spec = m.Config.Spec()
	spec.Cache = m.pool.config.CacheSpec()
	spec.Source, chosen, err = m.fetch(ctx, m.Config.Engine, m.Config.Source)
	if m.remember(chosen); err != nil {
		return spec, chosen, err
	}
	if draft := m.Config.Draft.Source; draft != "" {
		var drafter host.Choice
		if spec.Draft.Source, drafter, err = m.fetch(ctx, chosen.Engine, draft); err == nil {
			drafter.Process.Kill()
		} else {
			err = sdk.Errorf(sdk.Unavailable, "the draft model: %v", err)
		}
	}
	if err == nil {
		spec.Options, err = m.localOptions(ctx, chosen.Process.Plugin.Options)
	}
	if err != nil {
		chosen.Process.Kill()
	}
	return spec, chosen, err
}

// fetch brings a source onto this machine, once an engine has seen that it can serve it.
func (m *Model) fetch(ctx context.Context, engine, written string) (sdk.Source, host.Choice, error) {
	if written == "" {
		chosen, err := m.launcher(m.relaunch).Choose(ctx, engine, m.Config.Spec())
		return sdk.Source{}, chosen, err
	}
	source, err := hub.ParseSource(written, m.pool.config.Dir)
	if err != nil {
		return sdk.Source{}, host.Choice{}, err
	}
	snapshot, err := m.pool.hub.Resolve(ctx, source)
	if err != nil {
		return sdk.Source{}, host.Choice{}, err
	}
	chosen, err := m.launcher(m.relaunch).Fetch(ctx, engine, snapshot, m.Config.Spec())
	return snapshot.Source, chosen, err
}

// localOptions returns the model's options with each source among them downloaded, and replaced by its path.
func (m *Model) localOptions(ctx context.Context, schema sdk.Schema) (sdk.Values, error) {
	options := maps.Clone(m.Config.Options)
	for name, value := range options {
		if field, _ := schema.Lookup(name); field.Type == sdk.TypeSource {
			var err error
			if options[name], err = m.localValue(ctx, field, value); err != nil {
				return nil, fmt.Errorf("the option %s: %w", name, err)
			}
		}
	}
	return options, nil
}

// localValue takes a source, or a list of them.
func (m *Model) localValue(ctx context.Context, field sdk.Field, value any) (_ any, err error) {
	if list, ok := value.([]any); ok {
		paths := make([]any, len(list))
		for i := 0; i < len(list) && err == nil; i++ {
			paths[i], err = m.localValue(ctx, field, list[i])
		}
		return paths, err
	}
	written, _ := value.(string)
	if slices.Contains(field.Choices, written) {
		return written, nil
	}
	source, err := hub.ParseSource(written, m.pool.config.Dir)
	if err != nil {
		return nil, err
	}
	snapshot, err := m.pool.hub.ResolveAddOn(ctx, source)
	if err != nil {
		return nil, err
	}
	return snapshot.Source.Path, nil
}
