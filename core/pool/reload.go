package pool

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
)

// catalog is the models of one config.
type catalog struct {
	models   []*Model
	byName   map[string]*Model
	fallback *Model
}

// recipe is all of the config that goes into a load, so a model whose recipe is the same can keep its engine.
type recipe struct {
	config.Model
	engines      map[string]config.Engine
	cache        sdk.Cache
	dir, dataDir string
	// template is the text of the file that ChatTemplate names, so that editing it counts as a change.
	template []byte
}

func newRecipe(c *config.Config, m config.Model) recipe {
	m.Aliases, m.AnyName, m.Defaults = nil, false, config.Defaults{}
	m.Preload, m.Pinned, m.TTL = false, false, 0
	r := recipe{Model: m, engines: map[string]config.Engine{}, cache: c.CacheSpec(), dir: c.Dir, dataDir: c.DataDir}
	for name, block := range c.Engines {
		if name == m.Engine || m.Engine == "" && slices.Contains(config.DefaultEngines, name) {
			r.engines[name] = block
		}
	}
	if m.ChatTemplate != "" {
		r.template, _ = os.ReadFile(m.ChatTemplate) // The config has checked it.
	}
	return r
}

// Reload puts a config in force. A model that it changes or removes is unloaded once its requests have ended.
func (p *Pool) Reload(c *config.Config) {
	limits, recipes := newLimits(c), map[string]recipe{}
	for name, m := range c.Models {
		recipes[name] = newRecipe(c, m)
	}
	p.change(func() {
		old, next := p.catalog.Load(), &catalog{byName: map[string]*Model{}}
		for _, name := range slices.Sorted(maps.Keys(c.Models)) {
			m := &Model{Name: name, Config: c.Models[name]}
			if was := old.byName[name]; was != nil && was.Name == name && reflect.DeepEqual(was.recipe, recipes[name]) {
				m.runner = was.runner
			} else {
				m.runner = p.add(name, recipes[name])
			}
			m.configure(m.Config)
			next.models, next.byName[name] = append(next.models, m), m
			for _, alias := range m.Config.Aliases {
				next.byName[alias] = m
			}
		}
		for _, m := range old.models {
			if now := next.byName[m.Name]; now == nil || now.runner != m.runner {
				m.retired, m.unasked, m.preloading = true, false, false
			}
		}
		p.limits, next.fallback = limits, next.byName[c.DefaultModel]
		p.catalog.Store(next)
	})
}

func (p *Pool) add(name string, recipe recipe) *runner {
	r := &runner{Created: time.Now(), pool: p, recipe: recipe, log: p.log.With("model", name), seat: seat{name: name, devices: recipe.Devices}}
	p.runners = append(p.runners, r)
	p.metrics.AddModel(name, string(evicted), string(expired), string(byAdmin), string(byReload))
	return r
}

// configure takes the keys that need no load. The reload may have mended what made a preload fail, so that is tried again.
func (r *runner) configure(m config.Model) {
	if r.phase == unloaded && m.Preload && (!r.preload || r.failure != nil) {
		r.unasked, r.preloading = true, true
	} else if r.preload && !m.Preload {
		r.unasked, r.preloading = false, false
	}
	r.preload, r.pinned, r.ttl = m.Preload, m.Pinned, m.TTL
	r.forgive()
}
