package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ownPages holds the commands that have a page of their own, beside docs/cli.md.
var ownPages = map[string]string{"bench": "reference/bench.md", "eval": "reference/eval.md", "quantize": "reference/quantize.md"}

var (
	flagName = regexp.MustCompile("(?:^|[ `\\[])--([a-z][a-z-]*)")
	// commandName finds a command at the start of a code span, as in `serve` or `tacho plugin list`.
	commandName = regexp.MustCompile("`(?:tacho )?([a-z]+)\\b")
)

// manualLine is a line of the manual, and the top-level commands that it is about.
type manualLine struct {
	page, text string
	commands   []string
	// declared holds the flags in the first cell, if the line is a row of a table of flags or of commands.
	declared []string
}

func matches(pattern *regexp.Regexp, text string) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

func topLevelCommands(text string) []string {
	return slices.DeleteFunc(matches(commandName, text), func(name string) bool { return commandNamed(name) == nil })
}

func commandNamed(name string) *cobra.Command {
	for _, command := range rootCommand().Commands() {
		if command.Name() == name {
			return command
		}
	}
	return nil
}

// readPage attributes each line to the page's owner, or else to the commands that the first cell of its row names, or
// else to those that its section's heading names. It leaves out the sections on llama-server's flags.
func readPage(t *testing.T, page, owner string) (lines []manualLine) {
	text, err := os.ReadFile(filepath.Join("..", "..", "..", "docs", page))
	require.NoError(t, err)
	var heading, section, header string
	for line := range strings.Lines(string(text)) {
		firstCell, isRow := strings.CutPrefix(line, "|")
		firstCell, _, _ = strings.Cut(firstCell, "|")
		switch {
		case strings.HasPrefix(line, "## "):
			heading, section = line, line
		case strings.HasPrefix(line, "### "):
			heading = line
		}
		if !isRow {
			header, firstCell = "", ""
		} else if header == "" {
			header = strings.TrimSpace(firstCell)
		}
		l := manualLine{page: page, text: line, commands: []string{owner}}
		if owner == "" {
			if l.commands = topLevelCommands(firstCell); len(l.commands) == 0 {
				l.commands = topLevelCommands(section + heading)
			}
		}
		if header == "Flag" || header == "Command" {
			l.declared = matches(flagName, firstCell)
		}
		if !strings.Contains(heading, "llama-server") {
			lines = append(lines, l)
		}
	}
	return lines
}

func readManual(t *testing.T) []manualLine {
	lines := readPage(t, "cli.md", "")
	for command, page := range ownPages {
		lines = append(lines, readPage(t, page, command)...)
	}
	return lines
}

// flagsOf lists the flags of a command and of its subcommands.
func flagsOf(command *cobra.Command) (names []string) {
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	for _, child := range command.Commands() {
		names = append(names, flagsOf(child)...)
	}
	return names
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	manual := readManual(t)
	for _, command := range rootCommand().Commands() {
		var mentioned []string
		for _, line := range manual {
			if slices.Contains(line.commands, command.Name()) {
				mentioned = append(mentioned, matches(flagName, line.text)...)
			}
		}
		for _, flag := range flagsOf(command) {
			assert.True(t, slices.Contains(mentioned, flag),
				"docs/cli.md lacks --%s in the row or the section of `%s`", flag, command.Name())
		}
	}
}

func TestEveryFlagInTheManualExists(t *testing.T) {
	rows := 0
	for _, line := range readManual(t) {
		// Cobra adds these two only when a command runs.
		flags := []string{"help", "version"}
		for _, name := range line.commands {
			flags = append(flags, flagsOf(commandNamed(name))...)
		}
		for _, flag := range line.declared {
			rows++
			assert.True(t, slices.Contains(flags, flag), "docs/%s has --%s, which is no flag of %v: %s", line.page, flag, line.commands, line.text)
		}
	}
	require.Greater(t, rows, 30, "the tables were not recognised")
}
