package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tacho/tacho/core/internal/host"
)

// addCompletions tells the shell what each flag takes, by the word that stands for its value in the help.
func addCompletions(command *cobra.Command) {
	if !strings.Contains(command.Use, "SOURCE") && !strings.Contains(command.Use, "BINARY") && !command.HasSubCommands() {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		switch value, _ := pflag.UnquoteUsage(flag); {
		case value == "FILE" || value == "SOURCE" || value == "":
			return
		case value == "DIR":
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case strings.HasSuffix(flag.Name, "engine"):
			complete = func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
				return host.Installed(), cobra.ShellCompDirectiveNoFileComp
			}
		}
		_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // The flag exists, and has none yet.
	})
	for _, child := range command.Commands() {
		addCompletions(child)
	}
}
