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
func (m *Model) Describe(ctx context.Context) Description {
	m.inspecting.Lock()
	defer m.inspecting.Unlock()
	if d := m.description.Load(); d != nil {
		return *d
	}
	if time.Since(m.inspectFailed) > inspectAgain && ctx.Err() == nil {
		info, err := m.inspect()
		if err == nil {
			// A load that finished meanwhile knows better.
			m.description.CompareAndSwap(nil, m.describe(info, true))
			return *m.description.Load()
		}
		m.inspectFailed = time.Now()
		m.log.Debug("the model cannot be inspected", "error", err)
	}
	return *m.describe(sdk.Info{Context: m.Config.Context, Parallel: m.Config.Parallel}, false)
}

func (m *Model) describe(info sdk.Info, inspected bool) *Description {
	template, _ := m.template(info) // A model without one is described as unable to chat.
	return newDescription(info, template, inspected)
}

func newDescription(info sdk.Info, template *chat.Template, inspected bool) *Description {
	if info.ChatTemplate = ""; template != nil {
		info.ChatTemplate = template.Source()
	}
	return &Description{info, inspected}
}

func (m *Model) inspect() (sdk.Info, error) {
	ctx, cancel := context.WithTimeout(m.pool.ctx, inspectTimeout)
	defer cancel()
	spec := m.Config.Spec()
	if m.Config.Source != "" {
		source, err := hub.ParseSource(m.Config.Source, m.pool.config.Dir)
		if err != nil {
			return sdk.Info{}, err
		}
		snapshot, err := m.pool.hub.Peek(ctx, source)
		if err != nil {
			return sdk.Info{}, err
		}
		spec.Source = snapshot.Source
	}
	chosen, err := m.launcher(nil).Choose(ctx, m.Config.Engine, spec)
	if m.remember(chosen); err != nil {
		return sdk.Info{}, err
	}
	chosen.Process.Kill()
	info := chosen.Info
	info.Abilities.Draft = info.Abilities.Draft || m.Config.Draft.Source != ""
	return info, nil
}
