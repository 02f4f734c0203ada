package config

import (
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/internal/userfile"
)

// absolute expands ~, and resolves a relative path against dir. An error's text is written to follow the key's name.
func (l *loader) absolute(path, dir string) (string, error) {
	return userfile.Absolute(path, dir, l.environ["HOME"])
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
	parsed, _ := hub.ParseSource(source, dir)
	return parsed.Path != ""
}

// nameOf gives a source a readable name: that of its file or folder, or the reference as written.
// An address is shortened to a reference.
func nameOf(source, dir string) string {
	if parsed, _ := hub.ParseSource(source, dir); parsed.Repo != "" {
		if source = strings.TrimSpace(source); strings.HasPrefix(source, parsed.Repo) {
			return source
		}
		return parsed.String()
	}
	name := filepath.Base(filepath.Join(dir, source))
	if ext := filepath.Ext(name); strings.EqualFold(ext, ".gguf") && name != ext {
		return strings.TrimSuffix(name, ext)
	}
	return name
}
