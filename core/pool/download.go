package pool

import (
	"context"

	"github.com/tacho/tacho/sdk"
)

// Download brings all that a load needs onto this machine, and returns what the engine would be asked to open.
func (m *Model) Download(ctx context.Context) (sdk.ModelSpec, error) {
	spec := m.Config.Spec()
	source, chosen, err := m.fetch(ctx, m.Config.Engine, m.Config.Source)
	if err != nil {
		return spec, err
	}
	chosen.Process.Kill()
	if spec.Source = source; m.Config.Draft.Source != "" {
		if spec.Draft.Source, chosen, err = m.fetch(ctx, chosen.Engine, m.Config.Draft.Source); err != nil {
			return spec, err
		}
		chosen.Process.Kill()
	}
	spec.Options, err = m.localOptions(ctx, chosen.Process.Plugin.Options)
	return spec, err
}
