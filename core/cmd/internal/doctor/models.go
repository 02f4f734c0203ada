package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

const (
	// maxListed bounds a list of models.
	maxListed = 10
	// maxInspected is how many found models have their headers read, as there may be thousands.
	maxInspected = 200
)

// allModels reads the headers of the models that are on this machine, and returns all models grouped by engine.
func (r *report) allModels(ctx context.Context, s subject, downloads *hub.Client) map[string]modelsByName {
	var unreadable strings.Builder
	c := setup.WithFound(s.Config, hclog.New(&hclog.LoggerOptions{Output: &unreadable, Level: hclog.Warn, DisableTime: true}))
	for i, line := range slices.Collect(strings.Lines(unreadable.String())) {
		if _, text, _ := strings.Cut(line, "]"); i < maxListed {
			r.print("found", finding{Text: text, Fix: "Let this user read it, or change models_dir."})
		}
	}
	idle, byEngine, found := host.Idle{}, map[string]modelsByName{}, foundModels{}
	defer idle.Close()
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		e := examiner{config: c, downloads: downloads, idle: idle, model: c.Models[name]}
		if _, hasBlock := s.Config.Models[name]; hasBlock {
			r.block(ctx, name, &e)
		} else if !found.examine(ctx, name, &e) {
			continue
		}
		owner := cmp.Or(e.asked, e.model.Engine, config.DefaultEngines[0])
		if byEngine[owner] == nil {
			byEngine[owner] = modelsByName{}
		}
		byEngine[owner][name] = e.model
		r.models++
	}
	if found.all > 0 || len(c.ModelsDir) > 0 {
		found.print(r)
	}
	if r.models == 0 {
		// With no models, examine the engine that `serve SOURCE` would try first.
		byEngine[config.DefaultEngines[0]] = modelsByName{"": {}}
	}
	return byEngine
}

// block prints a finding for a model that has a block, and another for its draft.
func (r *report) block(ctx context.Context, name string, e *examiner) {
	add := func(whose string, f finding) {
		f.Text = whose + ": " + f.Text
		r.recordFailure(name, f)
		r.print("model", f)
	}
	if add(name, e.examineModel(ctx)); e.model.Draft.Source != "" {
		e.downloads = e.downloads.OrDrafts()
		_, found := e.examine(ctx, e.model.Draft.Source)
		add(name+"'s draft", found)
	}
}

// foundModels summarizes the models that have no block. The operator did not name them, so a broken one is only a
// warning.
type foundModels struct {
	all, read int
	broken    []finding
}

// examine reports whether the model may be served.
func (f *foundModels) examine(ctx context.Context, name string, e *examiner) bool {
	if f.all++; e.model.Unchecked == nil && f.read == maxInspected {
		return true
	} else if e.model.Unchecked == nil {
		f.read++
	}
	result := e.examineModel(ctx)
	if result.Fatal {
		f.broken = append(f.broken, finding{Text: name + ": " + result.Text, Fix: "Get its files again, or move them out of models_dir."})
	}
	return !result.Fatal
}

func (f *foundModels) print(r *report) {
	sum := passed("%d models need no block, and %d of them cannot be served", f.all, len(f.broken))
	if f.all == 0 {
		sum = finding{Text: "models_dir has no model without a block", Fix: "Check that it names the folders with your GGUF files or checkpoints."}
	} else if f.read == maxInspected {
		sum.Text += fmt.Sprintf("; the engines read only the first %d", maxInspected)
	}
	if len(f.broken) > maxListed {
		sum.Text += fmt.Sprintf("; %d of the broken ones follow", maxListed)
	}
	r.print("found", sum)
	for _, broken := range f.broken[:min(len(f.broken), maxListed)] {
		r.print("found", broken)
	}
}

// examiner looks at a model's source, and then at its draft's.
type examiner struct {
	config    *config.Config
	downloads *hub.Client
	idle      host.Idle
	model     config.Model
	// asked is the engine that accepted the model or gave the final error.
	asked string
	// engine and source are set once an engine has accepted the model.
	engine string
	source sdk.Source
}

func (e *examiner) inspect(ctx context.Context, source sdk.Source) (engine string, _ sdk.Info, _ error) {
	launcher := host.Launcher{Blocks: e.config.Engines, Log: hclog.NewNullLogger(), Idle: e.idle}
	if e.engine != "" {
		info, err := launcher.InspectDraft(ctx, e.engine, e.model, e.source, source)
		return e.engine, info, err
	}
	chosen, err := launcher.Choose(ctx, e.model, source)
	if err == nil {
		launcher.Release(chosen)
		e.engine, e.source = chosen.Engine, source
	}
	return chosen.Engine, chosen.Info, err
}

func (e *examiner) examineModel(ctx context.Context) (f finding) {
	if err := e.model.Unchecked; err != nil {
		return fatal(err, "Mend its engine or its files.")
	}
	e.asked, f = e.examine(ctx, e.model.Source)
	return f
}

func (e *examiner) examine(ctx context.Context, written string) (engine string, _ finding) {
	const fix = "Change the source, or get its files again."
	if written == "" {
		return "", passed("%s accepts its options; no server was contacted", e.model.Engine)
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
	return engine, passed("%s can serve %s", engine, source)
}

func notDownloaded(source hub.Source, downloads *hub.Client) finding {
	if downloads.Offline() {
		return fatal(fmt.Errorf("%s is not downloaded", source), "Unset HF_HUB_OFFLINE, and run: tacho pull "+source.String())
	}
	return passed("%s is not downloaded yet: the first load does that, or tacho pull", source)
}
