package config

import (
	"maps"
	"slices"
	"strconv"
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
				model := modelBlocks.child(name)
				if (key == "context" || keyPath("draft").contains(keyPath(key))) && isLoneUpstream(engineIn(layers, model), engineIn(layers, modelDefaults)) {
					continue
				}
				y.put(model.child(key), from.values[string(path)], at)
			}
		}
	}
	return y
}

// engineIn returns the engine that the layers give a block.
func engineIn(layers []layer, block keyPath) (engine string) {
	for _, y := range layers {
		if name, ok := y.values[string(block.child("engine"))].(string); ok {
			engine = name
		}
	}
	return engine
}

// withoutInheritedTrue unsets each kind of draft that model_defaults turns on, which leaves it to the engine. True
// would fail the load of any model that cannot have that kind.
func (d Draft) withoutInheritedTrue(shared func(key string) bool) Draft {
	for key, on := range map[string]**bool{"ngram": &d.NGram, "mtp": &d.MTP} {
		if *on != nil && **on && shared(key) {
			*on = nil
		}
	}
	return d
}

// isLoneUpstream reports whether a model is an upstream one while model_defaults is not. The shared context, drafts and
// request keys are then meant for local models, and would be wrong or refused on another server.
func isLoneUpstream(engine, sharedEngine string) bool {
	return engine == upstreamEngine && sharedEngine != upstreamEngine
}

// sharedDefaults returns the defaults that a model takes from model_defaults.
func (c *Config) sharedDefaults(m Model) Defaults {
	d := c.ModelDefaults.Defaults
	if isLoneUpstream(m.Engine, c.ModelDefaults.Engine) {
		d.Params = nil
	}
	return d
}

// checkSharedDefaults refuses adapters and token ids in model_defaults, as they differ from model to model.
func (l *loader) checkSharedDefaults(d Defaults) {
	path := modelDefaults.child("defaults")
	if len(d.Adapters) > 0 {
		l.fail(path.child("lora"), "adapters belong to one model. Move lora to that model's defaults, or to a preset.")
	}
	for token := range d.LogitBias {
		if _, err := strconv.ParseInt(token, 10, 32); err == nil {
			l.fail(path.child("logit_bias"), "a token id means another token in each model. Write the token's text, or move it to a model's defaults.")
			return
		}
	}
}

func (l *loader) isInherited(model keyPath, key string) bool {
	at, given := l.origins[modelDefaults.child(key)]
	return given && l.origins[model.child(key)] == at
}

// engines lists the engines that may serve the model.
func (m Model) engines() []string {
	if m.Engine == "" {
		return DefaultEngines
	}
	return []string{m.Engine}
}

// sharedPlugin merges the descriptions of all the engines that model_defaults may apply to. whole is false if one of
// them could not describe itself.
func (l *loader) sharedPlugin(c *Config) (_ sdk.Plugin, whole bool) {
	var engines []string
	if c.findsModels() || len(c.Models) == 0 {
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

// convertSharedOptions checks each option of model_defaults against the first engine that declares it.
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
