package pool

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Catalog holds the models of one config. It is immutable, so a request resolves its model among the same names that
// its key was checked against.
type Catalog struct {
	models, entries []*Model
	byName          map[string]*Model
	// folded holds the found models by their lower-case names, because Ollama ignores case. A nil value marks an
	// ambiguous name.
	folded       map[string]*Model
	defaultModel *Model
}

// Models lists the models by name.
func (c *Catalog) Models() []*Model { return c.models }

// Entries lists each model under each of its names, in the order of [config.Config.Entries].
func (c *Catalog) Entries() []*Model { return c.entries }

// Find returns the entry with that name, the default one for an empty name, or nil.
func (c *Catalog) Find(name string) *Model {
	if name == "" {
		return c.defaultModel
	}
	m, found := config.Lookup(c.byName, name)
	if !found {
		m, found = config.Lookup(c.folded, strings.ToLower(name))
	}
	if !found && c.defaultModel != nil && c.defaultModel.Config.AnyName {
		return c.defaultModel
	}
	return m
}

// addEntries gives the models their other names. Those share a model's engine, and differ only in their defaults.
func (c *Catalog) addEntries(entries []config.Entry) {
	c.folded = map[string]*Model{}
	for _, e := range entries {
		m := c.byName[e.Model]
		if e.ID != e.Model {
			m = new(*m)
		}
		m.ID, m.Target, m.Config.Defaults, m.Config.Aliases = e.ID, e.Target, e.Defaults, e.Aliases
		c.entries, c.byName[e.ID] = append(c.entries, m), m
		lower := strings.ToLower(e.ID)
		if _, taken := c.folded[lower]; taken {
			c.folded[lower] = nil
		} else if m.Config.Found {
			c.folded[lower] = m
		}
	}
}

// Model is a configured model, loaded or not, under one of its names. A reload makes a new one, and leaves this one usable.
type Model struct {
	Name string
	// ID and Target are those of its [config.Entry], as are the defaults and aliases in Config.
	ID, Target string
	Config     config.Model
	*versions
}

// Acquire returns the loaded model, waiting for room and for its load. It stays loaded until [Instance.Release].
// A load that has begun goes on if ctx ends, unless it holds up another model.
func (m *Model) Acquire(ctx context.Context) (*Instance, error) {
	return m.AcquireTimed(ctx, new(report.ModelClock))
}

// AcquireTimed is Acquire that records on clock whether it is waiting for a swap or for the load.
func (m *Model) AcquireTimed(ctx context.Context, clock *report.ModelClock) (*Instance, error) {
	defer clock.Stop()
	for {
		if instance, err := m.runner().acquire(ctx, clock); !errors.Is(err, errReplaced) {
			return instance, err
		}
	}
}

// Load loads the model as a request would, but ignores the backoff after an earlier failure.
func (m *Model) Load(ctx context.Context) error {
	r := m.runner()
	r.pool.change(r.resetBackoff)
	instance, err := m.Acquire(ctx)
	if err == nil {
		instance.Release()
	}
	return err
}

// Unload waits for the model's running requests, unloads it, and returns once its engine has exited. The unload goes
// ahead even if ctx ends. Requests that arrive meanwhile wait, and then load the model again.
func (m *Model) Unload(ctx context.Context) error { return m.runner().unload(ctx) }

// Download brings all that a load needs onto this machine, and returns what the engine would be asked to open.
func (m *Model) Download(ctx context.Context) (sdk.ModelSpec, error) {
	spec, chosen, err := m.runner().download(ctx)
	if err == nil {
		chosen.Process.Kill()
	}
	return spec, err
}

// Engine names the model's engine. Where the config names none, it is empty until one has seen the model.
func (m *Model) Engine() string { return m.runner().engine() }

// Created is when the server learned of the model as it is now configured.
func (m *Model) Created() time.Time { return m.runner().created }
