package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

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
