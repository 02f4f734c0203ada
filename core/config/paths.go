package config

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// absolute expands ~ and starts a relative path at dir. An error follows the key's name.
func (l *loader) absolute(path, dir string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("must not be empty")
	case path == "~" || strings.HasPrefix(path, "~/"):
		home := l.environ["HOME"]
		if home == "" {
			return "", errors.New("begins with ~, but HOME is not set")
		}
		return filepath.Join(home, path[1:]), nil
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(dir, path), nil
}

// defaultDataDir returns Tacho's place in the user's data folder, or "" if there is none.
func (l *loader) defaultDataDir() string {
	home := l.environ["HOME"]
	switch xdg := l.environ["XDG_DATA_HOME"]; {
	case filepath.IsAbs(xdg): // The XDG specification says to ignore a relative one.
		return filepath.Join(xdg, "tacho")
	case home == "":
		return ""
	case runtime.GOOS == "darwin":
		return filepath.Join(home, "Library", "Application Support", "tacho")
	}
	return filepath.Join(home, ".local", "share", "tacho")
}

// isLocal tells a path from a Hugging Face reference, which "models/small" could also be.
func isLocal(source, dir string) bool {
	if strings.IndexAny(source, "/.~") == 0 || strings.EqualFold(filepath.Ext(source), ".gguf") {
		return true
	}
	path, _, _ := strings.Cut(source, ":")
	_, err := os.Stat(filepath.Join(dir, path))
	return err == nil
}

// nameOf gives a source a readable name: that of its file or folder, or the reference as written.
func nameOf(source, dir string) string {
	if !isLocal(source, dir) {
		return source
	}
	name := filepath.Base(filepath.Join(dir, source))
	if ext := filepath.Ext(name); strings.EqualFold(ext, ".gguf") && name != ext {
		return strings.TrimSuffix(name, ext)
	}
	return name
}
