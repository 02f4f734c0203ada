// Package home expands ~ in the values that reach an engine as plain text, rather than as an option of type path. See
// [Expand].
package home

import (
	"os"
	"strings"
)

// Expand replaces a leading ~/ as a shell would. With no home folder it changes nothing.
func Expand(word string) string {
	if folder, err := os.UserHomeDir(); err == nil && strings.HasPrefix(word, "~/") {
		return folder + word[1:]
	}
	return word
}
