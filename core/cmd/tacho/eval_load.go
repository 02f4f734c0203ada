package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/cmd/internal/eval"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// evalLoader loads sources as `serve SOURCE` does, each with room for one window.
type evalLoader struct {
	context int
	log     hclog.Logger
	pools   []*pool.Pool
}

func (l *evalLoader) load(ctx context.Context, o config.Options, isReference bool) (eval.Model, error) {
	if o.Source == "" {
		return eval.Model{}, errors.New("the source is empty")
	}
	o.Listen = "127.0.0.1:0" // Nothing listens, so TACHO_LISTEN must not fail the check.
	o.Set = append([]string{fmt.Sprint("context=", l.context), "parallel=1", "draft.ngram=false", "draft.mtp=false"}, o.Set...)
	c, err := loadConfig(ctx, o)
	if err != nil {
		return eval.Model{}, err
	}
	l.log = newLogger(c.LogLevel)
	downloads, model := hub.New(l.log, os.Stderr), c.Models[c.DefaultModel]
	switch converts, err := l.chooseEngine(ctx, downloads, c, &model, isReference); {
	case err != nil:
		return eval.Model{}, err
	case converts && isReference:
		model.Source = withType(model.Source, c.Dir, "F16")
	case converts:
		model.Source = withType(model.Source, c.Dir, "Q8_0") // The default, spelled out for the report.
	}
	c.Models[c.DefaultModel] = model
	models := pool.New(c, downloads, report.NewMetrics(), l.log)
	l.pools = append(l.pools, models)
	instance, err := models.Models()[0].Acquire(ctx)
	if err != nil {
		return eval.Model{}, err
	}
	return eval.Model{Name: model.Source, Engine: models.Models()[0].Engine(), Backend: instance.Backend}, nil
}

// withType adds a type to a source that has none. An address becomes a reference first.
func withType(written, dir, weightType string) string {
	if source, _ := hub.ParseSource(written, dir); source.Repo != "" {
		written = source.String()
	}
	return written + ":" + weightType
}

// chooseEngine gives a reference to exl if it can, as that runs more families, and the weights as they are stored.
// It reports safetensors for which ggml would choose a type.
func (l *evalLoader) chooseEngine(
	ctx context.Context, downloads *hub.Client, c *config.Config, model *config.Model, isReference bool,
) (converts bool, err error) {
	source, err := hub.ParseSource(model.Source, c.Dir)
	if err != nil || source.Type != "" {
		return false, err
	}
	snapshot, err := downloads.Resolve(ctx, source)
	if err != nil {
		return false, err
	}
	spec := sdk.ModelSpec{Source: snapshot.Source, Options: model.Options, Draft: sdk.Draft{NoMTP: true}}
	launcher := host.Launcher{Blocks: c.Engines, Log: l.log, SharedOptions: model.SharedOptions}
	if isReference && model.Engine == "" {
		if chosen, err := launcher.Choose(ctx, "exl", spec); err == nil {
			chosen.Process.Kill()
			model.Engine = chosen.Engine
			return false, nil
		}
	}
	chosen, err := launcher.Choose(ctx, model.Engine, spec)
	if err != nil {
		return false, err
	}
	chosen.Process.Kill()
	// A GGUF model lists no files.
	return chosen.Engine == "ggml" && len(chosen.Info.Files) > 0, nil
}

func (l *evalLoader) close() {
	for _, models := range l.pools {
		models.Close()
	}
}
