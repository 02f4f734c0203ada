package inventory

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/cmd/internal/table"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
)

// ListCommand returns "list".
func ListCommand() *cobra.Command {
	var options config.Options
	command := &cobra.Command{
		Use:     "list [FOLDER]",
		Aliases: []string{"ls"},
		Short:   "List the models on this machine, with their sizes",
		Long: "List what Tacho has downloaded or converted, and the models of a folder or a config file.\n\n" +
			"REMOVABLE is the part that is Tacho's own, which tacho rm can remove. No server need be running.",
		Example: "  tacho list\n  tacho list ~/models\n  tacho list --config tacho.hcl",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				if info, err := os.Stat(args[0]); err != nil || !info.IsDir() {
					return errors.New(table.Printable(args[0]) + " is not a folder")
				}
				options.ModelsDir = args[0]
			}
			return withInventory(command.Context(), options, func(v *Inventory) error { return v.List(command.Context(), os.Stdout) })
		},
	}
	command.Flags().StringVarP(&options.File, "config", "c", "", "the HCL `FILE` whose models and data_dir to look at")
	return command
}

// RmCommand returns "rm".
func RmCommand() *cobra.Command {
	var options config.Options
	command := &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove what Tacho downloaded or converted for a model",
		Long: "Remove what Tacho downloaded or converted for a model, and print each file with its size.\n\n" +
			"A NAME is one that tacho list shows, or a source. Your own files, and those of other programs, are never removed.\n" +
			"A model that is loaded goes on serving, and its disk space is freed when it is unloaded.",
		Example: "  tacho rm ibm-granite/granite-4.0-350m\n  tacho rm ./my-checkpoint   # only its conversions\n  tacho rm --config tacho.hcl coder",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			return withInventory(command.Context(), options, func(v *Inventory) error { return v.Remove(command.Context(), os.Stdout, names) })
		},
	}
	command.Flags().StringVarP(&options.File, "config", "c", "", "the HCL `FILE` whose models and data_dir to look at")
	return command
}

// withInventory calls use even if part of the inventory cannot be read, and returns that error afterwards.
func withInventory(ctx context.Context, o config.Options, use func(*Inventory) error) error {
	if o = o.FromVariables(host.Environ); o.File == "" {
		o = setup.AsServed(o) // TACHO_SOURCE may be a folder of models.
	}
	o.Source, o.NoModels, o.Excuse = "", true, setup.EngineIsBroken
	o.Listen = setup.NoListen
	c, err := setup.LoadConfig(ctx, o)
	if err != nil {
		return err
	}
	v, unread := Scan(ctx, setup.WithFound(c, setup.Logger("warn")))
	if unread != nil {
		unread = errors.New(table.Printable(unread.Error()))
	}
	return errors.Join(use(v), unread)
}
