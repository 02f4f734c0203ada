package pool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// Fetch downloads what a load of the model would, with its draft and add-ons. With prepare, its engine also installs
// and converts what it needs. No budget applies, as the model may be meant for another machine.
func Fetch(ctx context.Context, c *config.Config, m config.Model, downloads *hub.Client, log hclog.Logger, prepare bool) error {
	r := &runner{pool: &Pool{hub: downloads}, recipe: newRecipe(c, m), log: log}
	for {
		spec, chosen, err := r.download(ctx)
		if err != nil {
			return err
		}
		if prepare {
			dir := filepath.Join(c.DataDir, "plugins", chosen.Engine)
			if err = os.MkdirAll(dir, 0o700); err != nil {
				err = fmt.Errorf("making the engine's folder under data_dir: %w", err)
			} else {
				err = chosen.Process.Plugin.Prepare(ctx, sdk.OpenRequest{Model: spec, Dir: dir, Progress: func(stage string) { log.Info(stage) }})
			}
		}
		chosen.Process.Kill()
		relaunch, asked := errors.AsType[*sdk.Relaunch](err)
		if !asked || r.relaunch != nil {
			return err
		}
		r.relaunch = map[string]map[string]string{chosen.Engine: relaunch.Env}
	}
}
