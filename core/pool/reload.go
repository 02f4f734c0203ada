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

// loadSettings is the part of the config that affects a load. A reload that leaves it unchanged keeps the model's
// engine.
type loadSettings struct {
	config.Model
	engines      map[string]config.Engine
	cache        sdk.Cache
	dir, dataDir string
	// template is the text of the file that ChatTemplate names, so that editing it counts as a change.
	template []byte
}

func newLoadSettings(c *config.Config, m config.Model) loadSettings {
	m.Aliases, m.AnyName, m.Defaults, m.Presets = nil, false, config.Defaults{}, nil
	m.Preload, m.Pinned, m.TTL = false, false, 0
	r := loadSettings{Model: m, engines: map[string]config.Engine{}, cache: c.CacheSpec(), dir: c.Dir, dataDir: c.DataDir}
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

// Reload applies a config, and returns its models. A removed model is unloaded once its requests have ended. A changed
// model keeps its old settings until the new ones have passed their checks, which may need a download. When all checks
// have ended, checked receives the errors of the models that kept their old settings.
func (p *Pool) Reload(c *config.Config) (_ *Catalog, checked <-chan error) {
	limits, entries, settings := newLimits(c), c.Entries(), map[string]loadSettings{}
	for name, m := range c.Models {
		settings[name] = newLoadSettings(c, m)
	}
	ctx, cancel := context.WithCancel(p.ctx)
	var next *Catalog
	outcome := make(chan error, 1)
	p.change(func() {
		if p.cancelChecks != nil {
			p.cancelChecks()
		}
		var checks []func() error
		next = p.install(c, entries, func(m *Model) {
			if check := p.update(ctx, m, settings[m.Name]); check != nil {
				checks = append(checks, check)
			}
		})
		p.limits, p.cancelChecks = limits, cancel
		p.supervisors.Go(func() { outcome <- runChecks(checks) })
	})
	return next, outcome
}

// install replaces the pool's catalog with that of c, and retires the models that c lacks. It calls update for each
// model, to give it a runner.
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

// update applies a model's new config. If the config must be checked first, it returns a function that checks and then
// applies it.
func (p *Pool) update(ctx context.Context, m *Model, settings loadSettings) (check func() error) {
	m.config = m.Config
	old := m.runner()
	if old != nil && reflect.DeepEqual(old.settings, settings) {
		if old != m.configured {
			m.configured, m.earlier, old.replacing = old, nil, false
		}
		old.resetBackoff()
		old.configure(m.Config)
		return nil
	}
	next := p.newRunner(m, settings)
	if old == nil || old.misconfigured {
		m.setConfigured(next)
		m.switchTo(next)
		return nil
	}
	// A found model that has never loaded needs no check: it has no service to interrupt, and a folder may hold
	// thousands.
	if old.settings.Found && settings.Found && !old.hasLoaded && old.phase == unloaded && m.earlier == nil {
		m.restart(next)
		return nil
	}
	old.resetBackoff()
	wasLoaded := old.phase == loaded
	m.checking = next
	return func() error { return m.replace(ctx, next, wasLoaded) }
}

func (p *Pool) newRunner(m *Model, settings loadSettings) *runner {
	r := &runner{
		created: time.Now(), pool: p, versions: m.versions, settings: settings, log: p.log.With("model", m.Name),
		misconfigured: settings.Unchecked != nil, modelState: modelState{name: m.Name, devices: settings.Devices},
	}
	if !settings.Found {
		r.addMetrics()
	}
	return r
}

// addMetrics starts the model's series. Those of a found model wait for its first load, as a folder may hold thousands.
func (r *runner) addMetrics() {
	r.pool.metrics.AddModel(r.name, string(evicted), string(expired), string(byAdmin), string(byReload))
}

// runChecks runs several checks at a time, so that one model's download does not delay the others.
func runChecks(checks []func() error) error {
	var running errgroup.Group
	running.SetLimit(maxInspections)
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

// Stale reports whether any model still runs with an older config, because its new one failed.
func (p *Pool) Stale() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.Models(), func(m *Model) bool { return m.runner() != m.configured })
}

// configure applies the config keys that need no new load. It retries a failed preload, since the reload may have fixed
// the cause.
func (r *runner) configure(m config.Model) {
	if r.phase == unloaded && m.Preload && (!r.preload || r.failure != nil) {
		r.backgroundLoad, r.preloading = true, true
		r.pool.track(r)
	} else if r.preload && !m.Preload {
		r.backgroundLoad, r.preloading = false, false
	}
	r.preload, r.pinned, r.ttl = m.Preload, m.Pinned, m.TTL
}
