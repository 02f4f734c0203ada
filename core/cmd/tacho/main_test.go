package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

// TestExamples holds each line of the help's examples to the command that it names.
func TestExamples(t *testing.T) {
	quoted := regexp.MustCompile(`"[^"]*"|'[^']*'`)
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		require.NotEmpty(t, command.Example, command.CommandPath())
		for line := range strings.Lines(command.Example) {
			line, _, _ = strings.Cut(strings.Split(line, "#")[0], ">")
			_, typed, _ := strings.Cut(line, " tacho ")
			named, args, err := rootCommand().Find(strings.Fields(quoted.ReplaceAllString(typed, "word")))
			require.NoError(t, err, line)
			require.True(t, strings.HasPrefix(named.CommandPath(), command.CommandPath()), line)
			require.NoError(t, named.ParseFlags(args), line)
			require.NoError(t, named.ValidateArgs(named.Flags().Args()), line)
			require.NoError(t, named.ValidateRequiredFlags(), line)
		}
		for _, child := range command.Commands() {
			check(child)
		}
	}
	check(rootCommand())
}
