package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// inherited gives each model the keys of model_defaults, as a layer below its own. Options and defaults are joined
// later, since a model's engine may lack some of them.
func (l *loader) inherited(layers ...layer) layer {
	y := newLayer()
	for _, from := range layers {
		for path, at := range from.origins {
			key, shared := strings.CutPrefix(string(path), string(modelDefaults)+delimiter)
			if !shared || keyPath("options").contains(keyPath(key)) || keyPath("defaults").contains(keyPath(key)) {
				continue
			}
			for _, name := range l.labels[modelBlocks] {
				y.put(modelBlocks.child(name).child(key), from.values[string(path)], at)
			}
		}
	}
	return y
}

func (l *loader) isInherited(model keyPath, key string) bool {
	at, given := l.origins[modelDefaults.child(key)]
	return given && l.origins[model.child(key)] == at
}

// engines lists those that may serve the model.
func (m Model) engines() []string {
	if m.Engine == "" {
		return DefaultEngines
	}
	return []string{m.Engine}
}

// sharedPlugin joins what the engines that model_defaults may reach say of themselves. whole is false if one says nothing.
func (l *loader) sharedPlugin(c *Config) (_ sdk.Plugin, whole bool) {
	var engines []string
	if len(c.ModelsDir) > 0 || len(c.Models) == 0 {
		engines = c.ModelDefaults.engines()
	}
	for _, name := range l.labels[modelBlocks] {
		engines = slices.Concat(engines, c.Models[name].engines())
	}
	return l.joinPlugins(c, engines)
}

func (l *loader) joinPlugins(c *Config, engines []string) (all sdk.Plugin, whole bool) {
	whole = true
	for _, engine := range engines {
		if !namePattern.MatchString(engine) || !l.mayStart(engine) {
			whole = false
			continue
		}
		plugin, err := l.pluginOf(c, engine)
		all.Options, all.Params = append(all.Options, plugin.Options...), append(all.Params, plugin.Params...)
		all.AnyParams, whole = all.AnyParams || plugin.AnyParams, whole && err == nil
	}
	return all, whole
}

// convertSharedOptions holds each option of model_defaults to the first engine that has it.
func (l *loader) convertSharedOptions(c *Config) {
	options := c.ModelDefaults.Options
	if len(options) == 0 {
		return
	}
	all, whole := l.sharedPlugin(c)
	for name := range options {
		path := modelDefaults.child("options").child(name)
		if _, known := all.Options.Lookup(name); known {
			continue
		}
		if delete(options, name); whole && !l.originOf(path).isVariable() {
			l.fail(path, "no model's engine has the option %q. %s", name, suggest(name, namesIn(all.Options)))
		}
	}
	l.convertOptions(modelDefaults.child("options"), c.ModelDefaults, all.Options)
}

func (m Model) withSharedOptions(shared sdk.Values) Model {
	m.SharedOptions = nil
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		if _, own := m.Options[name]; !own {
			m.SharedOptions = append(m.SharedOptions, name)
		}
	}
	m.Options = joined(shared, m.Options)
	return m
}

// OptionsFor returns a copy of the options, without the shared ones that an engine lacks.
func (m Model) OptionsFor(engine sdk.Schema) sdk.Values {
	options := maps.Clone(m.Options)
	for _, name := range m.SharedOptions {
		if _, known := engine.Lookup(name); !known {
			delete(options, name)
		}
	}
	return options
}
