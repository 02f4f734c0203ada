package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Entry is a name under which a model is served.
type Entry struct {
	// ID is the name: the model's own, MODEL:PRESET, or an alias of either.
	ID string
	// Target is the ID that an alias stands for. For any other name it is ID.
	Target string
	// Model is a key of [Config.Models].
	Model string
	// Aliases are those of Target.
	Aliases []string
	// Defaults are the preset's, over the model's, over those of model_defaults.
	Defaults Defaults
}

// Entries lists the models by name, each followed by its aliases, and then by its presets and theirs.
func (c *Config) Entries() (entries []Entry) {
	add := func(e Entry) {
		for _, e.ID = range append([]string{e.Target}, e.Aliases...) {
			entries = append(entries, e)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		m := c.Models[name]
		defaults := m.Defaults.over(c.sharedDefaults(m))
		add(Entry{Target: name, Model: name, Aliases: m.Aliases, Defaults: defaults})
		for _, label := range slices.Sorted(maps.Keys(m.Presets)) {
			p := m.Presets[label]
			add(Entry{Target: name + ":" + label, Model: name, Aliases: p.Aliases, Defaults: p.over(defaults)})
		}
	}
	return entries
}

// targets maps each entry's ID to its Target.
func (c *Config) targets() map[string]string {
	targets := map[string]string{}
	for _, e := range c.Entries() {
		targets[e.ID] = e.Target
	}
	return targets
}

// Lookup finds a model's name in a map, with or without the tag that Ollama's clients add or leave out.
func Lookup[V any](byName map[string]V, name string) (V, bool) {
	if v, ok := byName[name]; ok {
		return v, true
	}
	v, ok := byName[otherSpelling(name)]
	return v, ok
}

func otherSpelling(name string) string {
	const tag = ":latest"
	if bare, tagged := strings.CutSuffix(name, tag); tagged {
		return bare
	}
	return name + tag
}

// checkNames reports any name that would stand for two models or presets.
func (l *loader) checkNames(c *Config) {
	owners := map[string]string{}
	for name := range c.Models {
		owners[name] = name
	}
	claim := func(path keyPath, name, target, what string) {
		if owner, taken := owners[name]; taken {
			l.fail(path, "%q already names the model %q. Remove or change the %s.", name, owner, what)
		} else {
			owners[name] = target
		}
	}
	for _, name := range l.labels[modelBlocks] {
		m, path := c.Models[name], modelBlocks.child(name)
		for _, alias := range m.Aliases {
			claim(path.child("aliases"), alias, name, "alias")
		}
		for _, label := range l.labels[path.child("preset")] {
			path, target := path.child("preset").child(label), name+":"+label
			claim(path, target, target, "preset")
			for _, alias := range m.Presets[label].Aliases {
				claim(path.child("aliases"), alias, target, "alias")
			}
		}
	}
}

// resolve returns the target that the key at path refers to. A name that may yet be found is left for [Config.With].
func (l *loader) resolve(c *Config, path keyPath, name string) string {
	targets := c.targets()
	if target, ok := Lookup(targets, name); ok {
		return target
	}
	if !c.findsModels() && !l.failed("models_dir") {
		known := slices.Sorted(maps.Keys(targets))
		l.fail(path, "unknown model %q. %s", name, cmp.Or(didYouMean(name, known), strings.TrimSpace(suggest(name, known)+" "+ifPulled)))
	}
	return name
}
