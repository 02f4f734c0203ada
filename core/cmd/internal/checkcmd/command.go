// Package checkcmd is "tacho check", which validates a config file without loading a model.
package checkcmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
)

// Command returns "check".
func Command() *cobra.Command {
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
			c, err := setup.LoadConfig(command.Context(), options)
			if err != nil {
				return err
			}
			fmt.Printf("%s is valid\n", options.File)
			printFound(setup.WithFound(c, setup.Logger("warn")))
			return nil
		},
	}
	command.Flags().StringVarP(&options.File, "config", "c", "", "the HCL `FILE`")
	return command
}

// printFound reports the found and the missing models. A missing one is not an error, since its files may come later.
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
	if names := setup.Missing(c); len(names) > 0 {
		fmt.Printf("named in the file, but not found: %s\n", strings.Join(names, ", "))
	}
}
