// Package pullcmd is "tacho pull", which downloads models and prepares a machine to serve without a network. Start at
// [Command]; offline.go has the forms that take a config or install a runtime.
package pullcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/internal/pulled"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

// Command returns "pull".
func Command() *cobra.Command {
	var (
		options config.Options
		prepare bool
		build   string
	)
	command := &cobra.Command{
		Use:   "pull [SOURCE]",
		Short: "Download a model, or update it, and print its path",
		Long: "Download a model, or update it, and print its path.\n\n" +
			"With --prepare it also installs the runtime and converts the model, so that a server starts with no network.",
		Example: "  tacho pull ibm-granite/granite-4.0-350m\n" +
			"  tacho pull --prepare --config tacho.hcl\n" +
			"  tacho pull --runtime cuda12",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if len(args) == 1 {
				options.Source = args[0]
			}
			if build != "" && options.Source != "" {
				return errors.New("--runtime installs only llama.cpp. Pull the SOURCE with a command of its own")
			}
			options = setup.AsServed(options)
			options.Listen = setup.NoListen
			switch {
			case build != "":
				return pullRuntime(ctx, options.File, build)
			case options.File != "" || options.ModelsDir != "":
				return pullConfig(ctx, options, prepare)
			case options.Source == "":
				return errors.New("name a SOURCE, or a file with --config. See: tacho pull --help")
			}
			return pullSource(ctx, options, prepare)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Engine, "engine", "", "the `NAME` of the engine that says which files it needs (default: the first that can run it)")
	flags.StringVarP(&options.File, "config", "c", "", "pull every model block of this HCL `FILE`, with its draft and adapters")
	flags.BoolVar(&prepare, "prepare", false, "also install the runtime and convert the model, as the first load would")
	flags.StringVar(&build, "runtime", "", "only install this `BUILD` of llama.cpp, whatever GPU is here: cpu, vulkan, cuda12, cuda13, rocm or sycl")
	command.MarkFlagsMutuallyExclusive("runtime", "prepare")
	return command
}

func pullSource(ctx context.Context, o config.Options, prepare bool) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	source, err := hub.ParseSource(o.Source, dir)
	if err != nil {
		return err
	}
	log := setup.Logger("info")
	downloads := hub.New(log, os.Stderr)
	snapshot, err := newest(ctx, downloads.OrDrafts(), source)
	if err != nil {
		return err
	}
	if !snapshot.IsDraft {
		if err := complete(ctx, snapshot, o.Engine); err != nil {
			return err
		}
	}
	if prepare {
		c, err := setup.LoadConfig(ctx, o)
		if err != nil {
			return err
		}
		if err := prepareModel(ctx, c, c.Models[c.DefaultModel], downloads, log); err != nil {
			return err
		}
	}
	fmt.Println(snapshot.Source.Path)
	return nil
}

// newest updates a source. If HF_HUB_OFFLINE is set it uses the cache, so that a machine with no network can still
// prepare the model.
func newest(ctx context.Context, downloads *hub.Client, source hub.Source) (*hub.Snapshot, error) {
	if downloads.Offline() && source.Repo != "" {
		setup.Logger("warn").Warn("HF_HUB_OFFLINE is set, so nothing is downloaded or updated", "source", source.String())
		return downloads.Resolve(ctx, source)
	}
	return downloads.Refresh(ctx, source)
}

// complete downloads the rest of a model that an engine accepts.
func complete(ctx context.Context, snapshot *hub.Snapshot, engine string) error {
	chosen, err := host.Launcher{Log: setup.Logger("warn")}.Choose(ctx, config.Model{Engine: engine}, snapshot.Source)
	if name := filepath.Base(snapshot.Source.Path); err != nil && ggufname.Is(name) && ggufname.MayBeSide(name) && sdk.AsError(err).Kind == sdk.Invalid {
		// Alone in its repository, m-DFlash-Q8_0.gguf looks like a model until an engine has read it.
		setup.Logger("warn").Warn("the file is downloaded, but is no model", "cause", err)
		return nil
	} else if err != nil {
		return snapshot.Explain(err)
	}
	return pulled.FetchChosen(ctx, snapshot, chosen)
}
