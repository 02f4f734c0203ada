// Command tacho is the server and its tools.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/bench"
	"github.com/tacho/tacho/core/cmd/internal/chatcmd"
	"github.com/tacho/tacho/core/cmd/internal/plugincmd"
)

// errLogged stands for a failure that the log has already told of.
var errLogged = errors.New("see the log")

func main() {
	if err := run(os.Args[1:]); err != nil {
		if !errors.Is(err, errLogged) {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	args, err := fromLlamaServer(args, os.Stderr)
	if err != nil {
		return err
	}
	root := rootCommand()
	root.SetArgs(args)
	return root.Execute()
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tacho",
		Short: "An LLM inference server that tells you where the time went",
		Example: "  tacho serve ibm-granite/granite-4.0-350m   # download a model and serve it\n" +
			"  tacho chat                                 # talk to it, in another terminal\n" +
			"  tacho doctor                               # see what is wrong or slow",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("tacho {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w. See: %s --help", err, command.CommandPath())
	})
	root.AddCommand(
		serveCommand(), chatcmd.Command(), checkCommand(), doctorCommand(), pullCommand(),
		listCommand(), chatcmd.PsCommand(), rmCommand(),
		evalCommand(), quantizeCommand(), bench.Command(), plugincmd.Command(), versionCommand(),
	)
	addCompletions(root)
	return root
}

func newLogger(level string) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Level: hclog.LevelFromString(level), Color: hclog.AutoColor, ColorHeaderOnly: true,
	})
}
