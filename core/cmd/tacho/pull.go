package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

func pullCommand() *cobra.Command {
	var engine string
	command := &cobra.Command{
		Use:     "pull SOURCE",
		Short:   "Download a model, or update it, and print its path",
		Example: "  tacho pull HuggingFaceTB/SmolLM2-360M-Instruct",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return pull(ctx, args[0], engine)
		},
	}
	command.Flags().StringVar(&engine, "engine", "ggml", "the `NAME` of the engine that says which files it needs")
	return command
}

func pull(ctx context.Context, written, engine string) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	source, err := hub.ParseSource(written, dir)
	if err != nil {
		return err
	}
	snapshot, err := hub.New(newLogger("info"), os.Stderr).Refresh(ctx, source)
	if err != nil {
		return err
	}
	process, err := host.Start(ctx, engine, config.Engine{}, nil, newLogger("warn"))
	if err != nil {
		return err
	}
	defer process.Kill()
	info, err := process.Plugin.Inspect(ctx, sdk.ModelSpec{Source: snapshot.Source})
	if err != nil {
		return err
	}
	if err := snapshot.Fetch(ctx, info.Files); err != nil {
		return err
	}
	fmt.Println(snapshot.Source.Path)
	return nil
}
