package config

import (
	"cmp"
	"fmt"
)

// Identity distinguishes a server from the others that share its data_dir.
type Identity struct {
	// Name stays the same across edits, reloads and restarts. It is stored, so its form can never change.
	Name string
	// Given lists the keys of history and responses that were set, such as "history.retention".
	Given []string
}

// identity names a server by its config file or, without one, by its model or folders and any address that it is given.
func (l *loader) identity(c *Config) Identity {
	id := Identity{Name: fmt.Sprintf("file %q", l.File)}
	if l.File == "" {
		if id.Name = fmt.Sprintf("model %q", cmp.Or(l.Source, l.Engine)); c.findsModels() {
			id.Name = fmt.Sprintf("folders %q", c.ModelsDir)
		}
		if _, given := l.origins["listen"]; given {
			id.Name += " at " + c.Listen
		}
	}
	for _, block := range []string{"history", "responses"} {
		l.walk(keyPath(block), root.child(block), func(path keyPath, _ *node) {
			if _, given := l.origins[path]; given {
				id.Given = append(id.Given, path.join("."))
			}
		})
	}
	return id
}
