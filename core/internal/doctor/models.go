package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
)

// models reads the headers of those that are on this machine, and returns all by their engines.
func (r *report) models(ctx context.Context, c *config.Config, downloads *hub.Client) map[string][]config.Model {
	byEngine := map[string][]config.Model{}
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		m := c.Models[name]
		engine, found := examineSource(ctx, c, downloads, m)
		engine = cmp.Or(engine, m.Engine, config.DefaultEngines[0])
		byEngine[engine] = append(byEngine[engine], m)
		found.Text = name + ": " + found.Text
		if r.add("model", found); m.Draft.Source != "" {
			m.Engine, m.Source = engine, m.Draft.Source
			_, found = examineSource(ctx, c, downloads, m)
			found.Text = name + "'s draft: " + found.Text
			r.add("model", found)
		}
	}
	if len(c.Models) == 0 {
		// Every SOURCE goes to this one first.
		byEngine[config.DefaultEngines[0]] = []config.Model{{}}
	}
	return byEngine
}

func examineSource(ctx context.Context, c *config.Config, downloads *hub.Client, m config.Model) (engine string, _ finding) {
	const fix = "Change the source, or get its files again."
	if m.Source == "" {
		return "", fine("%s accepts its options; no server was contacted", m.Engine)
	}
	source, err := hub.ParseSource(m.Source, c.Dir)
	if err != nil {
		return "", fatal(err, fix)
	}
	snapshot, err := downloads.Cached(ctx, source)
	if err != nil && source.Repo != "" {
		return "", notDownloaded(source, downloads)
	} else if err != nil {
		return "", fatal(err, fix)
	}
	spec := m.Spec()
	spec.Source = snapshot.Source
	chosen, err := host.Launcher{Blocks: c.Engines, Log: hclog.NewNullLogger()}.Choose(ctx, m.Engine, spec)
	if err != nil {
		return chosen.Engine, fatal(err, "If its engine works, change the model's block, or get its files again.")
	}
	chosen.Process.Kill()
	for _, name := range chosen.Info.Files {
		if _, err := os.Stat(filepath.Join(spec.Source.Path, name)); err != nil && source.Repo != "" {
			return chosen.Engine, notDownloaded(source, downloads)
		}
	}
	return chosen.Engine, fine("%s can serve %s", chosen.Engine, source)
}

func notDownloaded(source hub.Source, downloads *hub.Client) finding {
	if downloads.Offline() {
		return fatal(fmt.Errorf("%s is not downloaded", source), "Unset HF_HUB_OFFLINE, and run: tacho pull "+source.String())
	}
	return fine("%s is not downloaded yet: the first load does that, or tacho pull", source)
}
