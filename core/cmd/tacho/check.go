package main

import (
	"context"
	"fmt"
	"os"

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
		Use:   "check --config FILE",
		Short: "Validate a config file without loading a model",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if _, err := loadConfig(command.Context(), options); err != nil {
				return err
			}
			fmt.Printf("%s is valid\n", options.File)
			return nil
		},
	}
	command.Flags().StringVarP(&options.File, "config", "c", "", "the HCL `FILE`")
	_ = command.MarkFlagRequired("config")
	return command
}

// loadConfig starts each engine in use for a moment, to learn its options.
func loadConfig(ctx context.Context, o config.Options) (*config.Config, error) {
	o.Environ = os.Environ()
	o.EngineOptions = func(name string, declared *config.Engine) (sdk.Schema, error) {
		if declared == nil {
			declared = &config.Engine{}
		}
		process, err := host.Start(ctx, name, *declared, nil, newLogger(hclog.Error.String()))
		if err != nil {
			return nil, err
		}
		defer process.Kill()
		return process.Plugin.Options, nil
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
