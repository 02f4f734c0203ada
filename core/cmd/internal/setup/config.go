// Package setup holds what several commands do before their own work: load the config, find the models that need no
// block, and make a logger. Start at [LoadConfig].
package setup

import (
	"cmp"
	"context"
	"io"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/discover"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// NoListen is the Listen option of a command that serves nothing, so that a bad TACHO_LISTEN does not fail its config.
const NoListen = "127.0.0.1:0"

// LoadConfig is [LoadConfigLogging] with a text log.
func LoadConfig(ctx context.Context, o config.Options) (*config.Config, error) {
	return LoadConfigLogging(ctx, o, "text")
}

// LoadConfigLogging loads and checks a config. It briefly starts each engine in use, to learn its options. The engines'
// errors are logged in the given format or, if that is empty, in the config's own.
func LoadConfigLogging(ctx context.Context, o config.Options, format string) (*config.Config, error) {
	o.Environ = host.Environ
	var log hclog.Logger
	o.BeforeChecks = func(c *config.Config) {
		host.WithholdSecrets(c)
		log = ServerLogger(cmp.Or(format, c.LogFormat), hclog.Error.String())
	}
	idle := host.Idle{}
	defer idle.Close()
	o.Describe = func(name string, blocks map[string]config.Engine) (sdk.Plugin, error) {
		process, err := host.Launcher{Blocks: blocks, Log: log}.Start(ctx, name)
		if err != nil {
			return sdk.Plugin{}, err
		}
		defer process.Kill()
		return process.Plugin, nil
	}
	o.ChooseEngine = func(source, dir string, blocks map[string]config.Engine) string {
		return engineOnDisk(ctx, host.Launcher{Blocks: blocks, Log: log, Idle: idle}, source, dir)
	}
	o.Inspect = func(m config.Model, blocks map[string]config.Engine) error {
		launcher := host.Launcher{Blocks: blocks, Log: log, Idle: idle}
		chosen, err := launcher.Choose(ctx, m, sdk.Source{})
		if err == nil {
			launcher.Release(chosen)
		}
		return err
	}
	o.CheckTemplate = func(path string) error {
		_, err := chat.ReadTemplate(path)
		return err
	}
	o.CheckSource = func(source, dir string) error {
		_, err := hub.ParseSource(source, dir)
		return err
	}
	return config.Load(o)
}

// engineOnDisk names the engine for a source from the files that are already on this machine, or returns "". It leaves
// a model's errors for the load to report.
func engineOnDisk(ctx context.Context, launcher host.Launcher, written, dir string) string {
	source, err := hub.ParseSource(written, dir)
	if err != nil {
		return ""
	}
	snapshot, err := hub.New(launcher.Log, io.Discard).Cached(ctx, source)
	if err != nil {
		return ""
	}
	chosen, err := launcher.Choose(ctx, config.Model{}, snapshot.Source)
	if err == nil {
		launcher.Release(chosen)
	} else if chosen.Engine == config.DefaultEngines[0] {
		return "" // It may have failed before it saw the format.
	}
	return chosen.Engine
}

// AsServed completes a command's options as serve does: environment variables may name the models, and a source may be
// a folder of several.
func AsServed(o config.Options) config.Options {
	if o = o.FromVariables(host.Environ); o.Source == "" {
		o.Excuse = EngineIsBroken
	} else if source, _ := hub.ParseSource(o.Source, "."); source.Type == "" && discover.Several(source.Path, o.Name != "") {
		o.ModelsDir, o.Source = o.Source, ""
	}
	return o
}

// EngineIsBroken is a [config.Options.Excuse]. It accepts an engine that hangs, crashes or speaks another protocol, so
// that the other models are still served.
func EngineIsBroken(_ string, err error) bool {
	kind := sdk.AsError(err).Kind
	return kind == sdk.Unavailable || kind == sdk.Crashed
}
