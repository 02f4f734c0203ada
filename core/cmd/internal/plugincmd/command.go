// Package plugincmd is "tacho plugin": the commands for those who write or install engines.
package plugincmd

import "github.com/spf13/cobra"

// Command returns "plugin" and its subcommands.
func Command() *cobra.Command {
	command := &cobra.Command{
		Use:     "plugin",
		Short:   "List, write and test engines",
		Example: "  tacho plugin list\n  tacho plugin new mine\n  tacho plugin test mine/tacho-engine-mine",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(listCommand(), newCommand(), runCommand(), testCommand())
	return command
}
