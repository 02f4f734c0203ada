package serve

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/internal/pulled"
	"github.com/tacho/tacho/sdk"
)

// pull is the Pull of [api.Server]. It downloads a model that is not served, and updates one that was pulled.
func (s *server) pull(ctx context.Context, name string, report func(infer.PullProgress)) error {
	now := s.current.Load()
	m := now.models.Find(name)
	if m != nil {
		name = m.Name // It may have been asked for by an alias or a preset.
	}
	served := m != nil && m.Config.Unchecked == nil
	switch c := now.declared; {
	case served && (!m.Config.Found || !pulled.In(c.DataDir).Has(name)):
		return infer.NotPulled("it is served from a block, a folder or the command line, and a pull updates only what a pull brought")
	case c.OneModel:
		return sdk.Errorf(sdk.Invalid, "this server serves one SOURCE, and pulls no other. Start it with a folder of models or a config file")
	case !served && !nameIsFree(c, name):
		return sdk.Errorf(sdk.Invalid, "the config already has a model with that name or source")
	}
	err := s.download(ctx, now.declared, name, report)
	switch {
	case served && hub.IsUnreachable(err):
		s.log.Warn("a pulled model was not updated", "model", name, "error", err)
		return infer.NotPulled("its source cannot be reached, so the copy on this machine is served")
	case hub.IsNotFound(err):
		return &infer.UnknownModelError{Cause: sdk.Errorf(sdk.Invalid, "%v", err)}
	case err != nil && ctx.Err() == nil && sdk.AsError(err).Kind == sdk.Internal:
		return sdk.Errorf(sdk.Unavailable, "%v", err)
	case err != nil:
		return err
	}
	s.log.Info("pulled", "model", name)
	s.rescan()
	model, listed := config.Lookup(s.current.Load().Models, name)
	if !listed {
		return sdk.Errorf(sdk.Unavailable, "%s was downloaded, but is not served. See: tacho list", name)
	}
	return model.Unchecked
}

// nameIsFree reports whether a pulled model of that name would be served, and not hidden by a model block.
func nameIsFree(c *config.Config, name string) bool {
	m, _ := config.Lookup(c.With(map[string]config.Model{name: {}}).Models, name)
	return m.Found
}

func (s *server) download(ctx context.Context, c *config.Config, name string, report func(infer.PullProgress)) error {
	report(infer.PullProgress{Status: "pulling manifest"})
	ctx = hub.WithReports(ctx, func(digest string, size, total int64) {
		_, sum, _ := strings.Cut(digest, ":")
		report(infer.PullProgress{Status: fmt.Sprintf("pulling %.12s", sum), Digest: digest, Total: total, Completed: size})
	})
	puller := pulled.Puller{Store: pulled.In(c.DataDir), Hub: hub.New(s.log, io.Discard)}
	puller.Complete = func(ctx context.Context, snapshot *hub.Snapshot) error {
		chosen, err := host.Launcher{Blocks: c.Engines, Log: s.log}.Choose(ctx, config.Model{}, snapshot.Source)
		if err != nil {
			return snapshot.Explain(err)
		}
		return pulled.FetchChosen(ctx, snapshot, chosen)
	}
	return puller.Pull(ctx, name)
}
