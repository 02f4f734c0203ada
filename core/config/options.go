package config

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// checkOptions holds each model's options to its engine's schema.
func (l *loader) checkOptions(c *Config) {
	for _, name := range l.labels[modelBlocks] {
		m, path := c.Models[name], modelBlocks.child(name)
		engines := DefaultEngines
		if m.Engine != "" {
			engines = []string{m.Engine}
		}
		// Asking starts an engine's program, which must not happen if its checksum was mistyped.
		if l.failed(path.child("engine")) || slices.ContainsFunc(engines, func(e string) bool { return l.failed(engineBlocks.child(e)) }) {
			continue
		}
		if m.Engine == "" {
			m.Engine = l.likeliestEngine(c, m)
		}
		schema, err := l.schemaOf(c, m.Engine)
		if l.excused(name, err) {
			if unchecked := c.Models[name]; len(m.Options) > 0 {
				unchecked.Unchecked = err
				c.Models[name] = unchecked
			}
			continue
		} else if err != nil {
			l.fail(path.child("engine"), "%s %s", sentence(err), l.suggestEngine(m.Engine))
			continue
		}
		known := len(l.problems)
		if l.convertOptions(path.child("options"), m, schema); m.Source == "" && !l.failed(path.child("source")) && len(l.problems) == known {
			l.inspect(c, name, m)
		}
	}
}

func (l *loader) excused(model string, err error) bool {
	return err != nil && l.Excuse != nil && l.Excuse(model, err)
}

// inspect finds what a schema cannot, such as options that exclude each other.
func (l *loader) inspect(c *Config, name string, m Model) {
	if err := l.Inspect(m, c.Engines); err != nil && !l.excused(name, err) {
		l.fail(modelBlocks.child(name).child("options").child(sdk.AsError(err).Param), "%s", sentence(err))
	}
}

// likeliestEngine picks the schema for a model that names no engine. The source is looked at only if the
// engines differ on the options. If it is not on this machine, the engine that knows most of them stands in.
func (l *loader) likeliestEngine(c *Config, m Model) string {
	unknown := map[string]int{}
	for _, engine := range DefaultEngines {
		for option := range m.Options {
			schema, _ := l.schemaOf(c, engine) // An engine that does not start knows none.
			if _, known := schema.Lookup(option); !known {
				unknown[engine]++
			}
		}
	}
	best := slices.MinFunc(DefaultEngines, func(a, b string) int { return unknown[a] - unknown[b] })
	if len(unknown) == 0 {
		return best
	}
	return cmp.Or(l.ChooseEngine(m.Source, c.Dir, c.Engines), best)
}

type schemaAnswer struct {
	schema sdk.Schema
	err    error
}

func (l *loader) schemaOf(c *Config, engine string) (sdk.Schema, error) {
	a, asked := l.schemas[engine]
	if !asked {
		a.schema, a.err = l.EngineOptions(engine, c.Engines)
		l.schemas[engine] = a
	}
	return a.schema, a.err
}

func (l *loader) suggestEngine(name string) string {
	known := slices.Concat(OwnEngines, l.labels[engineBlocks])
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
