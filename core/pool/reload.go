package pool

import (
	"context"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
)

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
	m.Aliases, m.AnyName, m.Defaults, m.Presets = nil, false, config.Defaults{}, nil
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

// Reload puts a config in force, and returns its models. A model that it removes is unloaded once its requests have
// ended. One that it changes serves as before until the change has passed its checks, which may need a download.
// When all have been checked, checked gets the errors of those that stay as they were.
func (p *Pool) Reload(c *config.Config) (_ *Catalog, checked <-chan error) {
	limits, entries, recipes := newLimits(c), c.Entries(), map[string]recipe{}
	for name, m := range c.Models {
		recipes[name] = newRecipe(c, m)
	}
	ctx, cancel := context.WithCancel(p.ctx)
	var next *Catalog
	verdict := make(chan error, 1)
	p.change(func() {
		if p.cancelChecks != nil {
			p.cancelChecks()
		}
		var checks []func() error
		next = p.install(c, entries, func(m *Model) {
			if check := p.update(ctx, m, recipes[m.Name]); check != nil {
				checks = append(checks, check)
			}
		})
		p.limits, p.cancelChecks = limits, cancel
		p.supervisors.Go(func() { verdict <- all(checks) })
	})
	return next, verdict
}

// install makes a config's catalog the pool's, and retires the models that have left. update gives each its runner.
func (p *Pool) install(c *config.Config, entries []config.Entry, update func(*Model)) *Catalog {
	old, next := p.catalog.Load(), &Catalog{byName: map[string]*Model{}}
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		m := &Model{Name: name, ID: name, Config: c.Models[name], versions: &versions{}}
		if was := old.byName[name]; was != nil && was.Name == name {
			m.versions = was.versions
		}
		update(m)
		next.models, next.byName[name] = append(next.models, m), m
	}
	next.addEntries(entries)
	for _, m := range old.models {
		if _, kept := c.Models[m.Name]; !kept {
			m.checking = nil
			m.runner().retire()
		}
	}
	next.defaultModel = next.byName[c.DefaultModel]
	p.catalog.Store(next)
	return next
}

// update gives a model its new config, or returns the check that must do so.
func (p *Pool) update(ctx context.Context, m *Model, recipe recipe) (check func() error) {
	m.config = m.Config
	old := m.runner()
	if old != nil && reflect.DeepEqual(old.recipe, recipe) {
		if old != m.configured {
			m.configured, m.earlier, old.replacing = old, nil, false
		}
		old.forgive()
		old.configure(m.Config)
		return nil
	}
	next := p.newRunner(m, recipe)
	if old == nil || old.broken {
		m.adopt(next)
		m.switchTo(next)
		return nil
	}
	// A folder may hold thousands, and broken ones. One that has never loaded has no service to lose.
	if old.recipe.Found && recipe.Found && !old.served && old.phase == unloaded && m.earlier == nil {
		m.restart(next)
		return nil
	}
	old.forgive()
	wasLoaded := old.phase == loaded
	m.checking = next
	return func() error { return m.replace(ctx, next, wasLoaded) }
}

func (p *Pool) newRunner(m *Model, recipe recipe) *runner {
	r := &runner{
		created: time.Now(), pool: p, versions: m.versions, recipe: recipe, log: p.log.With("model", m.Name),
		broken: recipe.Unchecked != nil, seat: seat{name: m.Name, devices: recipe.Devices},
	}
	if !recipe.Found {
		r.addMetrics()
	}
	return r
}

// addMetrics starts the model's series. Those of a found model wait for its first load, as a folder may hold thousands.
func (r *runner) addMetrics() {
	r.pool.metrics.AddModel(r.name, string(evicted), string(expired), string(byAdmin), string(byReload))
}

// all runs several checks at a time, so that one model's download holds up no other.
func all(checks []func() error) error {
	var running errgroup.Group
	running.SetLimit(inspectors)
	errs := make([]error, len(checks))
	for i, check := range checks {
		running.Go(func() error {
			errs[i] = check()
			return nil
		})
	}
	_ = running.Wait()
	return errors.Join(errs...)
}

// Stale reports that a model runs as an older config had it, because its change was bad.
func (p *Pool) Stale() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.Models(), func(m *Model) bool { return m.runner() != m.configured })
}

// configure takes the keys that need no load. The reload may have mended what made a preload fail, so that is tried again.
func (r *runner) configure(m config.Model) {
	if r.phase == unloaded && m.Preload && (!r.preload || r.failure != nil) {
		r.unasked, r.preloading = true, true
		r.pool.enlist(r)
	} else if r.preload && !m.Preload {
		r.unasked, r.preloading = false, false
	}
	r.preload, r.pinned, r.ttl = m.Preload, m.Pinned, m.TTL
}
