package config

import (
	"encoding/json"

	"github.com/tacho/tacho/sdk"
)

// checkParams checks the keys of defaults and presets that are not Tacho's own against the request keys that the
// engines declare.
func (l *loader) checkParams(c *Config) {
	model := root.child(string(modelBlocks))
	defaults, preset := model.child("defaults"), model.child("preset")
	if params := c.ModelDefaults.Defaults.Params; len(params) > 0 {
		plugin, whole := l.sharedPlugin(c)
		// Such keys reach the upstream engine, which takes any, only if the block names it.
		plugin.AnyParams = plugin.AnyParams && !isLoneUpstream(upstreamEngine, c.ModelDefaults.Engine)
		l.convertParams(modelDefaults.child("defaults"), defaults, params, plugin, whole)
	}
	for name, m := range c.Models {
		convert := func(path keyPath, block *node, params sdk.Values) {
			if len(params) > 0 {
				plugin, whole := l.joinPlugins(c, m.engines())
				l.convertParams(path, block, params, plugin, whole)
			}
		}
		path := modelBlocks.child(name)
		convert(path.child("defaults"), defaults, m.Defaults.Params)
		for label, p := range m.Presets {
			convert(path.child("preset").child(label), preset, p.Params)
		}
	}
}

// convertParams gives the keys their final values, in place. whole is false if some engine could not describe itself,
// and unknown keys are then let through.
func (l *loader) convertParams(block keyPath, n *node, params sdk.Values, plugin sdk.Plugin, whole bool) {
	known := namesIn(plugin.Params)
	for _, child := range n.children {
		known = append(known, child.Name)
	}
	for name, value := range params {
		path := block.child(name)
		at := l.originOf(path)
		switch f, declared := plugin.Params.Lookup(name); {
		case declared:
			var err error
			if params[name], err = l.convertField(f, value, at.dir); err != nil {
				l.fail(path, "%s %v. %s", name, err, f.Doc)
			}
		case (plugin.AnyParams || !whole) && !misspells(name, known) && root.owner(name) == nil:
			if text, ok := value.(string); ok && at.line == 0 && json.Unmarshal([]byte(text), &value) == nil {
				params[name] = value
			}
		case at.isVariable():
			delete(params, name) // A variable that names no key is ignored.
		default:
			l.fail(path, "unknown key %q. %s", name, suggestIn(n, name, namesIn(plugin.Params)...))
		}
	}
}

// misspells reports whether name is probably a typo of a known key. Short names are exempt, since other servers' top_a
// and skew are as close to top_k and seed as a typo would be.
func misspells(name string, known []string) bool {
	return len(name) > 5 && didYouMean(name, known) != ""
}
