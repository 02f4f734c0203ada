// Package userfile reads paths as people type them, and text as their editors save it. See [Absolute] and [Text].
package userfile

import (
	"errors"
	"path/filepath"
	"strings"
)

// Absolute expands ~ to home, and resolves a relative path against dir or, if dir is empty, the working directory. It
// refuses paths that are almost surely mistakes, such as one that begins with $. Its errors are worded to follow the
// name of a key or flag.
func Absolute(path, dir, home string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("must not be empty")
	case strings.ContainsAny(path, "\r\n"):
		return "", errors.New("holds a line break, perhaps from a file saved with CRLF line ends")
	case InHome(path) && home == "":
		return "", errors.New("begins with ~, but HOME is not set")
	case InHome(path):
		path = filepath.Join(home, path[1:])
	case path[0] == '~' || path[0] == '$':
		return "", errors.New("begins with " + path[:1] + ", and only ~/ is expanded: write the path in full, or put ./ before it")
	case !filepath.IsAbs(path):
		path = filepath.Join(dir, path)
	}
	return filepath.Abs(path)
}

// InHome reports whether a word begins with the ~ of the user's own home folder.
func InHome(word string) bool { return word == "~" || strings.HasPrefix(word, "~/") }
