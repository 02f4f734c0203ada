package pool

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// Fetch downloads what a load of the model would, with its draft and add-ons. With prepare, its engine also installs
// and converts what it needs. No budget applies, as the model may be meant for another machine.
func Fetch(ctx context.Context, c *config.Config, m config.Model, downloads *hub.Client, log hclog.Logger, prepare bool) error {
	r := &runner{pool: &Pool{hub: downloads}, settings: newLoadSettings(c, m), log: log}
	return r.withEngine(ctx, func(spec sdk.ModelSpec, chosen host.Choice) error {
		defer chosen.Process.Kill()
		if !prepare {
			return nil
		}
		dir, err := host.MakeDir(c.DataDir, chosen.Engine)
		if err != nil {
			return err
		}
		return chosen.Process.Plugin.Prepare(ctx, sdk.OpenRequest{Model: spec, Dir: dir, Progress: func(stage string) { log.Info(stage) }})
	})
}
