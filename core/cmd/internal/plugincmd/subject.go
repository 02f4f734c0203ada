package plugincmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// subject is the model that "run" and "test" have a program open.
type subject struct {
	source string
	set    []string
}

func (s *subject) addFlags(command *cobra.Command) {
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name the engine's program, such as ./tacho-engine-mine")
		}
		return nil
	}
	command.Flags().StringVar(&s.source, "source", "", "the model's `SOURCE`, if the engine needs one")
	command.Flags().StringArrayVar(&s.set, "set", nil, "a key of the model as `KEY=VALUE`, such as context=512 or options.threads=2; repeatable")
}

// configure returns the config that "serve SOURCE --set …" would have if the program had an engine block.
func (s *subject) configure(ctx context.Context, program []string) (*config.Config, error) {
	block := config.Engine{Command: program}
	launcher := host.Launcher{Blocks: map[string]config.Engine{program[0]: block}, Log: newLogger(hclog.Error)}
	process, err := launcher.Start(ctx, program[0])
	if err != nil {
		return nil, err
	}
	process.Kill()
	plugin := process.Plugin
	if plugin.Name == "" {
		return nil, fmt.Errorf("%s describes an engine with no name", program[0])
	}
	if s.source == "" && slices.Contains(config.DefaultEngines, plugin.Name) {
		return nil, fmt.Errorf("%s needs a model: name one with --source", plugin.Name)
	}
	o := unchecked(config.Options{Source: s.source, Engine: plugin.Name, Name: plugin.Name, Set: s.set})
	o.Describe = func(string, map[string]config.Engine) (sdk.Plugin, error) { return plugin, nil }
	c, err := config.Load(o)
	if err != nil {
		return nil, err
	}
	model := c.Models[plugin.Name]
	model.Preload = false
	c.Models[plugin.Name], c.Engines = model, map[string]config.Engine{plugin.Name: block}
	return c, nil
}

// explain adds the likeliest cause to a failed load.
func (s *subject) explain(err error) error {
	if s.source == "" {
		return fmt.Errorf("%w\nIf the engine needs a model, name one with --source", err)
	}
	return err
}

// unchecked returns options that skip the checks of models, sources and templates, which are left to the load.
func unchecked(o config.Options) config.Options {
	o.Environ, o.BeforeChecks = host.Environ, host.WithholdSecrets
	o.Listen = setup.NoListen
	o.ChooseEngine = func(string, string, map[string]config.Engine) string { return "" }
	o.Inspect = func(config.Model, map[string]config.Engine) error { return nil }
	o.CheckTemplate = func(string) error { return nil }
	o.CheckSource = func(string, string) error { return nil }
	return o
}

// newPool returns a pool with the one model, not yet loaded.
func newPool(c *config.Config) *pool.Pool {
	log := newLogger(hclog.LevelFromString(c.LogLevel))
	return pool.New(c, hub.New(log, os.Stderr), report.NewMetrics(), log)
}

func newLogger(level hclog.Level) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Level: level, DisableTime: true,
	})
}
