package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

func pullCommand() *cobra.Command {
	var engine string
	command := &cobra.Command{
		Use:     "pull SOURCE",
		Short:   "Download a model, or update it, and print its path",
		Example: "  tacho pull ibm-granite/granite-4.0-350m",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return pull(ctx, args[0], engine)
		},
	}
	command.Flags().StringVar(&engine, "engine", "", "the `NAME` of the engine that says which files it needs (default: the first that can run it)")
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
	snapshot, err := hub.New(newLogger("info"), os.Stderr).OrDrafts().Refresh(ctx, source)
	if err != nil {
		return err
	}
	if !snapshot.IsDraft {
		if err := complete(ctx, snapshot, engine); err != nil {
			return err
		}
	}
	fmt.Println(snapshot.Source.Path)
	return nil
}

// complete downloads the rest of a model that an engine accepts.
func complete(ctx context.Context, snapshot *hub.Snapshot, engine string) error {
	chosen, err := host.Launcher{Log: newLogger("warn")}.Choose(ctx, engine, sdk.ModelSpec{Source: snapshot.Source})
	if name := filepath.Base(snapshot.Source.Path); err != nil && ggufname.Is(name) && ggufname.MayBeSide(name) && sdk.AsError(err).Kind == sdk.Invalid {
		// Alone in its repository, m-DFlash-Q8_0.gguf looks like a model until an engine has read it.
		newLogger("warn").Warn("the file is downloaded, but is no model", "cause", err)
		return nil
	} else if err != nil {
		return snapshot.Explain(err)
	}
	chosen.Process.Kill()
	if err := snapshot.Fetch(ctx, chosen.Info.Files); err != nil {
		return err
	}
	return snapshot.FetchHead(ctx, false)
}
