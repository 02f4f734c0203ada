// Command tacho is the server and its tools. This package only assembles the commands, each of which has a package under
// core/cmd/internal. The server is package serve.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/bench"
	"github.com/tacho/tacho/core/cmd/internal/chatcmd"
	"github.com/tacho/tacho/core/cmd/internal/checkcmd"
	"github.com/tacho/tacho/core/cmd/internal/doctor"
	"github.com/tacho/tacho/core/cmd/internal/eval"
	"github.com/tacho/tacho/core/cmd/internal/inventory"
	"github.com/tacho/tacho/core/cmd/internal/plugincmd"
	"github.com/tacho/tacho/core/cmd/internal/pullcmd"
	"github.com/tacho/tacho/core/cmd/internal/quantize"
	"github.com/tacho/tacho/core/cmd/internal/serve"
	"github.com/tacho/tacho/core/cmd/internal/setup"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		if !errors.Is(err, setup.ErrLogged) {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	args, err := serve.FromLlamaServer(args, os.Stderr)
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
		serve.Command(), chatcmd.Command(), checkcmd.Command(), doctor.Command(version()), pullcmd.Command(),
		inventory.ListCommand(), chatcmd.PsCommand(), inventory.RmCommand(),
		eval.Command(), quantize.Command(), bench.Command(), plugincmd.Command(), versionCommand(),
	)
	addCompletions(root)
	return root
}
