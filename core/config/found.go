package config

import (
	"cmp"
	"maps"
	"os"
	"slices"

	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// With returns a copy of the config that includes the models found in folders or pulled, which are given by name. Of
// each it uses Source, Context, ChatTemplate, Defaults, Options, Stamp and Unchecked.
// The config wins. A block with no source sets keys for the found model of its name. A block with a source hides any
// found model that has one of its names, or the same source.
func (c *Config) With(found map[string]Model) *Config {
	next, taken, used := *c, c.targets(), c.sourcesInUse()
	next.Models = map[string]Model{}
	for name, m := range c.Models {
		if f, ok := Lookup(found, name); ok && m.LacksSource() {
			m = m.over(f)
		} else if m.LacksSource() {
			m.Unchecked = sdk.Errorf(sdk.Unavailable, "its block has no source, and no model of that name is in models_dir or has been pulled")
		}
		next.Models[name] = m
	}
	isTaken := func(name string) bool {
		_, ok := Lookup(taken, name)
		return ok
	}
	shared := c.ModelDefaults
	shared.sharedContext, shared.Defaults, shared.Options = true, Defaults{}, nil
	shared = shared.withSharedOptions(c.ModelDefaults.Options)
	for name, f := range found {
		if !isTaken(name) && !used.has(name, f.Source) {
			next.Models[name] = shared.over(f)
		}
	}
	next.resolveNames()
	return &next
}

// LacksSource reports whether the block has no source but needs one, so that it can only refer to a found model.
func (m Model) LacksSource() bool {
	return m.Source == "" && (m.Engine == "" || slices.Contains(DefaultEngines, m.Engine))
}

// over completes a block with a found model's settings. They win over model_defaults, but not over the block's own.
func (m Model) over(found Model) Model {
	m.Source, m.Found, m.Unchecked = found.Source, true, cmp.Or(m.Unchecked, found.Unchecked)
	m.Stamp = found.Stamp
	if found.Context > 0 && (m.Context == 0 || m.sharedContext) {
		if m.Context = found.Context; m.KVTokens > 0 {
			m.Context = min(m.Context, m.KVTokens)
		}
	}
	m.ChatTemplate = cmp.Or(m.ChatTemplate, found.ChatTemplate)
	m.Defaults, m.Options = m.Defaults.over(found.Defaults), joined(found.Options, m.Options)
	for name, value := range found.Options {
		if slices.Contains(m.SharedOptions, name) {
			m.Options[name] = value
		}
	}
	return m
}

// resolveNames rewrites the model names in keys and default_model to the names under which those models are listed.
func (c *Config) resolveNames() {
	targets := c.targets()
	resolve := func(name string) string {
		target, _ := Lookup(targets, name)
		return cmp.Or(target, name)
	}
	if c.DefaultModel != "" {
		c.DefaultModel = resolve(c.DefaultModel)
	}
	c.Keys = maps.Clone(c.Keys)
	for label, k := range c.Keys {
		k.Models = slices.Clone(k.Models)
		for i, name := range k.Models {
			k.Models[i] = resolve(name)
		}
		c.Keys[label] = k
	}
}

// Missing lists the names in keys and default_model that no model has. That is not an error, as a model in models_dir
// may come and go.
func (c *Config) Missing() []string {
	names, targets := []string{c.DefaultModel}, c.targets()
	for _, k := range c.Keys {
		names = append(names, k.Models...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || targets[name] != "" })
}

// sources holds the files and Hugging Face references that the model blocks serve.
type sources struct {
	files      []os.FileInfo
	references []string
}

func (c *Config) sourcesInUse() (s sources) {
	for _, m := range c.Models {
		source, err := hub.ParseSource(m.Source, c.Dir)
		if m.Source == "" || err != nil {
			continue
		}
		if source.Repo != "" {
			s.references = append(s.references, source.String())
		} else if file, err := os.Stat(source.Path); err == nil && source.Type == "" {
			s.files = append(s.files, file)
		}
	}
	return s
}

// has reports whether a block already serves a found model. A model in the Hugging Face cache is named by its
// reference.
func (s sources) has(name, path string) bool {
	if named := slices.Contains(s.references, name); named || len(s.files) == 0 {
		return named
	}
	file, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(s.files, func(other os.FileInfo) bool { return os.SameFile(file, other) })
}
