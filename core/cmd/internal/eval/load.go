package eval

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
)

// loader loads sources as `serve SOURCE` does, each with a context of one window.
type loader struct {
	context int
	log     hclog.Logger
	pools   []*pool.Pool
}

func (l *loader) load(ctx context.Context, o config.Options, isReference bool) (Model, error) {
	if o.Source == "" {
		return Model{}, errors.New("the source is empty")
	}
	o.Listen = setup.NoListen
	o.Set = append([]string{fmt.Sprint("context=", l.context), "parallel=1", "draft.ngram=false", "draft.mtp=false"}, o.Set...)
	c, err := setup.LoadConfig(ctx, o)
	if err != nil {
		return Model{}, err
	}
	l.log = setup.Logger(c.LogLevel)
	downloads, model := hub.New(l.log, os.Stderr), c.Models[c.DefaultModel]
	switch converts, err := l.chooseEngine(ctx, downloads, c, &model, isReference); {
	case err != nil:
		return Model{}, err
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
		return Model{}, err
	}
	return Model{Name: model.Source, Engine: models.Models()[0].Engine(), Backend: instance.Backend}, nil
}

// withType adds a type to a source that has none. An address becomes a reference first.
func withType(written, dir, weightType string) string {
	if source, _ := hub.ParseSource(written, dir); source.Repo != "" {
		written = source.String()
	}
	return written + ":" + weightType
}

// chooseEngine puts a reference on exl if it can, because exl supports more families and runs the weights as they are
// stored. It reports whether the model is safetensors that ggml would convert to a type of its choice.
func (l *loader) chooseEngine(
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
	launcher := host.Launcher{Blocks: c.Engines, Log: l.log}
	if isReference && model.Engine == "" {
		onEXL := *model
		onEXL.Engine = "exl"
		if chosen, err := launcher.Choose(ctx, onEXL, snapshot.Source); err == nil {
			chosen.Process.Kill()
			model.Engine = chosen.Engine
			return false, nil
		}
	}
	chosen, err := launcher.Choose(ctx, *model, snapshot.Source)
	if err != nil {
		return false, err
	}
	chosen.Process.Kill()
	// A GGUF model lists no files.
	return chosen.Engine == "ggml" && len(chosen.Info.Files) > 0, nil
}

func (l *loader) close() {
	for _, models := range l.pools {
		models.Close()
	}
}
