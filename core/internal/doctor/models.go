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
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

// models reads the headers of those that are on this machine, and returns all by their engines.
func (r *report) models(ctx context.Context, c *config.Config, downloads *hub.Client) map[string][]config.Model {
	byEngine := map[string][]config.Model{}
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		m := c.Models[name]
		e := examiner{config: c, downloads: downloads, model: m}
		engine, found := e.examine(ctx, m.Source)
		owner := cmp.Or(engine, m.Engine, config.DefaultEngines[0])
		byEngine[owner] = append(byEngine[owner], m)
		found.Text = name + ": " + found.Text
		if r.add("model", found); m.Draft.Source != "" {
			e.downloads = downloads.OrDrafts()
			_, found = e.examine(ctx, m.Draft.Source)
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

// examiner looks at a model's source, and then at its draft's.
type examiner struct {
	config    *config.Config
	downloads *hub.Client
	model     config.Model
	// engine and spec are set once an engine has accepted the model.
	engine string
	spec   sdk.ModelSpec
}

func (e *examiner) inspect(ctx context.Context, source sdk.Source) (engine string, _ sdk.Info, _ error) {
	launcher := host.Launcher{Blocks: e.config.Engines, Log: hclog.NewNullLogger()}
	if e.engine != "" {
		info, err := launcher.InspectDraft(ctx, e.engine, e.spec, source)
		return e.engine, info, err
	}
	spec := e.model.Spec()
	spec.Source = source
	chosen, err := launcher.Choose(ctx, e.model.Engine, spec)
	if err == nil {
		chosen.Process.Kill()
		e.engine, e.spec = chosen.Engine, spec
	}
	return chosen.Engine, chosen.Info, err
}

func (e *examiner) examine(ctx context.Context, written string) (engine string, _ finding) {
	const fix = "Change the source, or get its files again."
	if written == "" {
		return "", fine("%s accepts its options; no server was contacted", e.model.Engine)
	}
	source, err := hub.ParseSource(written, e.config.Dir)
	if err != nil {
		return "", fatal(err, fix)
	}
	snapshot, err := e.downloads.Cached(ctx, source)
	if err != nil && source.Repo != "" {
		return "", notDownloaded(source, e.downloads)
	} else if err != nil {
		return "", fatal(err, fix)
	}
	engine, info, err := e.inspect(ctx, snapshot.Source)
	if err != nil {
		return engine, fatal(err, "If its engine works, change the model's block, or get its files again.")
	}
	for _, name := range info.Files {
		if _, err := os.Stat(filepath.Join(snapshot.Source.Path, name)); err != nil && source.Repo != "" && !ggufname.Is(snapshot.Source.Path) {
			return engine, notDownloaded(source, e.downloads)
		}
	}
	return engine, fine("%s can serve %s", engine, source)
}

func notDownloaded(source hub.Source, downloads *hub.Client) finding {
	if downloads.Offline() {
		return fatal(fmt.Errorf("%s is not downloaded", source), "Unset HF_HUB_OFFLINE, and run: tacho pull "+source.String())
	}
	return fine("%s is not downloaded yet: the first load does that, or tacho pull", source)
}
