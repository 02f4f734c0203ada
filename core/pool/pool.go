// Package pool keeps the configured models: it loads each on first use, and restarts one that crashes.
// It is not public API.
package pool

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/report"
)

// Pool is the set of models.
type Pool struct {
	config  *config.Config
	hub     *hub.Client
	metrics *report.Metrics
	models  []*Model
	byName  map[string]*Model

	// ctx bounds every load and every engine, whichever request began it.
	ctx         context.Context
	stop        context.CancelFunc
	supervisors sync.WaitGroup
}

// New returns the pool, and begins to load the models marked for preloading.
func New(c *config.Config, downloads *hub.Client, metrics *report.Metrics, log hclog.Logger) *Pool {
	p := &Pool{config: c, hub: downloads, metrics: metrics, byName: map[string]*Model{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		m := &Model{Name: name, Config: c.Models[name], Created: time.Now(), pool: p, log: log.With("model", name)}
		p.models, p.byName[name] = append(p.models, m), m
		for _, alias := range m.Config.Aliases {
			p.byName[alias] = m
		}
		metrics.AddModel(name, m.stats)
		if m.Config.Preload {
			m.want()
		}
	}
	return p
}

// Models lists the models by name.
func (p *Pool) Models() []*Model { return p.models }

// Find returns the model with that name or alias, the default one for an empty name, or nil.
func (p *Pool) Find(name string) *Model {
	fallback := p.byName[p.config.DefaultModel]
	if name == "" || fallback != nil && fallback.Config.AnyName {
		return fallback
	}
	return p.byName[name]
}

// Health is "ok" once every preloaded model has been ready, and until then "loading" or "error".
func (p *Pool) Health() string {
	health := "ok"
	for _, m := range p.models {
		switch wasReady, failed := m.history(); {
		case !m.Config.Preload || wasReady:
		case failed:
			return "error"
		default:
			health = "loading"
		}
	}
	return health
}

// Close abandons the loads and stops the engines.
func (p *Pool) Close() {
	p.stop()
	p.supervisors.Wait()
}
