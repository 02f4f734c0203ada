package config

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// checkOptions checks each model's options against its engine's schema.
func (l *loader) checkOptions(c *Config) {
	l.convertSharedOptions(c)
	for _, name := range l.labels[modelBlocks] {
		m, path := c.Models[name], modelBlocks.child(name)
		if l.failed(path.child("engine")) || !l.mayStart(m.engines()...) {
			continue
		}
		if m.Engine == "" {
			m.Engine = l.likeliestEngine(c, m)
		}
		plugin, err := l.pluginOf(c, m.Engine)
		if l.excused(name, err) {
			if unchecked := c.Models[name]; len(m.Options) > 0 || len(c.ModelDefaults.Options) > 0 {
				unchecked.Unchecked = err
				c.Models[name] = unchecked
			}
			continue
		} else if err != nil {
			l.fail(path.child("engine"), "%s %s", sentence(err), l.suggestEngine(m.Engine))
			continue
		}
		known := len(l.problems)
		l.convertOptions(path.child("options"), m, plugin.Options)
		m = c.Models[name].withSharedOptions(c.ModelDefaults.Options)
		if c.Models[name] = m; m.Source == "" && !m.LacksSource() && !l.failed(path.child("source")) && len(l.problems) == known {
			m.Options = m.OptionsFor(plugin.Options)
			l.inspect(c, name, m)
		}
	}
}

// mayStart reports whether the engines may be started. One whose block has a mistake may not, as the mistake may be in
// its checksum.
func (l *loader) mayStart(engines ...string) bool {
	return !slices.ContainsFunc(engines, func(e string) bool { return l.failed(engineBlocks.child(e)) })
}

func (l *loader) excused(model string, err error) bool {
	return err != nil && l.Excuse != nil && l.Excuse(model, err)
}

// inspect has the engine report the mistakes that a schema cannot express, such as options that exclude each other.
func (l *loader) inspect(c *Config, name string, m Model) {
	if err := l.Inspect(m, c.Engines); err != nil && !l.excused(name, err) {
		l.fail(modelBlocks.child(name).child("options").child(sdk.AsError(err).Param), "%s", sentence(err))
	}
}

// likeliestEngine picks the engine whose schema checks a model that names none. The source is looked at only if some
// engine lacks one of the options. If the source is not on this machine, the engine that declares most of the options
// is used.
func (l *loader) likeliestEngine(c *Config, m Model) string {
	unknown := map[string]int{}
	for _, engine := range DefaultEngines {
		for option := range m.Options {
			plugin, _ := l.pluginOf(c, engine) // An engine that does not start knows none.
			if _, known := plugin.Options.Lookup(option); !known {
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

type description struct {
	plugin sdk.Plugin
	err    error
}

func (l *loader) pluginOf(c *Config, engine string) (sdk.Plugin, error) {
	d, asked := l.plugins[engine]
	if !asked {
		d.plugin, d.err = l.Describe(engine, c.Engines)
		l.plugins[engine] = d
	}
	return d.plugin, d.err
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
			delete(m.Options, name) // A variable that names no key is ignored.
		default:
			l.fail(path, "engine %q has no option %q. %s", m.Engine, name, suggest(name, namesIn(schema)))
		}
	}
}

func namesIn(schema sdk.Schema) (names []string) {
	for _, f := range schema {
		if !slices.Contains(names, f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}
