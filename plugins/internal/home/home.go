// Package home expands the ~ of what reaches an engine as plain text, and not as an option of type path.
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
