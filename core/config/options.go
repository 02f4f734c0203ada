package config

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

// checkOptions holds each model's options to its engine's schema.
func (l *loader) checkOptions(c *Config) {
	type answer struct {
		schema sdk.Schema
		err    error
	}
	answers := map[string]answer{}
	for _, name := range l.labels[modelBlocks] {
		m, path := c.Models[name], modelBlocks.child(name)
		// Asking starts the engine's program, which must not happen if its checksum was mistyped.
		if l.failed(path.child("engine")) || l.failed(engineBlocks.child(m.Engine)) {
			continue
		}
		a, asked := answers[m.Engine]
		if !asked {
			var declared *Engine
			if e, ok := c.Engines[m.Engine]; ok {
				declared = &e
			}
			a.schema, a.err = l.EngineOptions(m.Engine, declared)
			answers[m.Engine] = a
		}
		if a.err != nil {
			l.fail(path.child("engine"), "%s %s", sentence(a.err), l.suggestEngine(m.Engine))
			continue
		}
		l.convertOptions(path.child("options"), m, a.schema)
	}
}

func (l *loader) suggestEngine(name string) string {
	builtIn := root.child(string(modelBlocks)).child("engine").tag.Get("default")
	known := append([]string{builtIn}, l.labels[engineBlocks]...)
	if slices.Contains(known, name) {
		return ""
	}
	return didYouMean(name, known)
}

// convertOptions gives the model's options their final values, in place.
func (l *loader) convertOptions(options keyPath, m Model, schema sdk.Schema) {
	var names []string
	for _, f := range schema {
		names = append(names, f.Name)
	}
	for name, value := range m.Options {
		path := options.child(name)
		at := l.originOf(path)
		switch f, known := schema.Lookup(name); {
		case known:
			var err error
			if m.Options[name], err = l.convertField(f, value, at.dir); err != nil {
				l.fail(path, "%s %v. %s", name, err, f.Doc)
			}
		case at.isVariable():
			delete(m.Options, name) // Like any variable that names no key.
		default:
			l.fail(path, "engine %q has no option %q. %s", m.Engine, name, suggest(name, names))
		}
	}
}
