package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

func checkCommand() *cobra.Command {
	var options config.Options
	command := &cobra.Command{
		Use:     "check --config FILE",
		Short:   "Validate a config file without loading a model",
		Example: "  tacho check --config tacho.hcl",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options = options.FromVariables(host.Environ); options.File == "" {
				return errors.New("name the file with --config FILE or TACHO_CONFIG")
			}
			c, err := loadConfig(command.Context(), options)
			if err != nil {
				return err
			}
			fmt.Printf("%s is valid\n", options.File)
			printFound(withFound(c, newLogger("warn")))
			return nil
		},
	}
	command.Flags().StringVarP(&options.File, "config", "c", "", "the HCL `FILE`")
	return command
}

// printFound only tells, as files may come later.
func printFound(c *config.Config) {
	found := 0
	for _, m := range c.Models {
		if m.Found {
			found++
		}
	}
	if len(c.ModelsDir) > 0 {
		fmt.Printf("models found: %d\n", found)
	}
	if names := missing(c); len(names) > 0 {
		fmt.Printf("named in the file, but not found: %s\n", strings.Join(names, ", "))
	}
}

// loadConfig is [loadConfigLogging] for a command that a person reads.
func loadConfig(ctx context.Context, o config.Options) (*config.Config, error) {
	return loadConfigLogging(ctx, o, "text")
}

// loadConfigLogging starts each engine in use for a moment, to learn its options. Their errors are logged in
// that format or, if it is empty, in the config's own.
func loadConfigLogging(ctx context.Context, o config.Options, format string) (*config.Config, error) {
	o.Environ = host.Environ
	var log hclog.Logger
	o.BeforeChecks = func(c *config.Config) {
		host.WithholdSecrets(c)
		log = serverLogger(cmp.Or(format, c.LogFormat), hclog.Error.String())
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
		chosen, err := launcher.Choose(ctx, m.Engine, m.Spec())
		if err == nil {
			launcher.Done(chosen)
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

// engineOnDisk names the engine for a source by the files that are here already, or returns "".
// What is wrong with a model is for its load to report.
func engineOnDisk(ctx context.Context, launcher host.Launcher, written, dir string) string {
	source, err := hub.ParseSource(written, dir)
	if err != nil {
		return ""
	}
	snapshot, err := hub.New(launcher.Log, io.Discard).Cached(ctx, source)
	if err != nil {
		return ""
	}
	chosen, err := launcher.Choose(ctx, "", sdk.ModelSpec{Source: snapshot.Source})
	if err == nil {
		launcher.Done(chosen)
	} else if chosen.Engine == config.DefaultEngines[0] {
		return "" // It may have failed before it saw the format.
	}
	return chosen.Engine
}
