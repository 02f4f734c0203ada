// Command tacho is the server and its tools.
package main

import (
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/internal/bench"
	"github.com/tacho/tacho/core/internal/plugincmd"
)

func main() {
	root := &cobra.Command{
		Use:           "tacho",
		Short:         "An LLM inference server that tells you where the time went",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serveCommand(), checkCommand(), pullCommand(), evalCommand(), quantizeCommand(), bench.Command(), plugincmd.Command())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newLogger(level string) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Level: hclog.LevelFromString(level), Color: hclog.AutoColor, ColorHeaderOnly: true,
	})
}
