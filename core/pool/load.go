package pool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// Instance is a loaded model.
type Instance struct {
	Backend sdk.Backend
	Info    sdk.Info
	// Plugin describes the engine.
	Plugin sdk.Plugin
	Markup *chat.Markup
	// Template is nil if the model cannot chat, and NoTemplate then says why.
	Template   *chat.Template
	NoTemplate error

	process *host.Process
}

func (m *Model) load(ctx context.Context) (*Instance, error) {
	began := time.Now()
	m.log.Info("loading", "source", m.Config.Source)
	instance, err := m.open(ctx)
	if _, ok := errors.AsType[*sdk.Relaunch](err); ok {
		instance, err = m.open(ctx)
	}
	if err != nil {
		return nil, err
	}
	m.prepareChat(instance)
	m.description.Store(newDescription(instance.Info, instance.Template, true))
	m.log.Info("ready", "engine", m.Engine(), "device", instance.Info.Device, "context", instance.Info.Context,
		"parallel", instance.Info.Parallel, "took", time.Since(began).Round(time.Millisecond))
	return instance, nil
}

// open downloads what the model's engine says it needs, and has it load the model.
func (m *Model) open(ctx context.Context) (_ *Instance, err error) {
	spec := m.spec()
	var chosen host.Choice
	spec.Source, chosen, err = m.fetch(ctx, m.Config.Engine, m.Config.Source)
	if m.remember(chosen); err != nil {
		return nil, err
	}
	process := chosen.Process
	defer func() {
		if err != nil {
			process.Abandon(err)
		}
	}()
	if draft := m.Config.Draft.Source; draft != "" {
		var drafter host.Choice
		if spec.Draft.Source, drafter, err = m.fetch(ctx, chosen.Engine, draft); err != nil {
			// Not wrapped, as a crash there was another process's.
			return nil, sdk.Errorf(sdk.Unavailable, "the draft model: %v", err)
		}
		drafter.Process.Kill()
	}
	if spec.Options, err = m.localOptions(ctx, process.Plugin.Options); err != nil {
		return nil, err
	}
	dir := filepath.Join(m.pool.config.DataDir, "plugins", chosen.Engine)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the engine's folder under data_dir: %w", err)
	}
	backend, err := process.Plugin.Open(ctx, sdk.OpenRequest{
		Model: spec, Dir: dir, Progress: func(stage string) { m.log.Info(stage) },
	})
	if relaunch, ok := errors.AsType[*sdk.Relaunch](err); ok {
		m.relaunch = map[string]map[string]string{chosen.Engine: relaunch.Env}
	}
	if err != nil {
		return nil, err
	}
	return &Instance{Backend: backend, Info: backend.Info(), Plugin: process.Plugin, process: process}, nil
}

// fetch brings a source onto this machine, once an engine has seen that it can serve it.
func (m *Model) fetch(ctx context.Context, engine, written string) (sdk.Source, host.Choice, error) {
	if written == "" {
		chosen, err := m.launcher(m.relaunch).Choose(ctx, engine, m.spec())
		return sdk.Source{}, chosen, err
	}
	source, err := hub.ParseSource(written, m.pool.config.Dir)
	if err != nil {
		return sdk.Source{}, host.Choice{}, err
	}
	snapshot, err := m.pool.hub.Resolve(ctx, source)
	if err != nil {
		return sdk.Source{}, host.Choice{}, err
	}
	chosen, err := m.launcher(m.relaunch).Fetch(ctx, engine, snapshot, m.spec())
	return snapshot.Source, chosen, err
}

func (m *Model) launcher(env map[string]map[string]string) host.Launcher {
	return host.Launcher{Blocks: m.pool.config.Engines, Env: env, Log: m.log}
}

// spec lacks its sources.
func (m *Model) spec() sdk.ModelSpec {
	c := m.Config
	return sdk.ModelSpec{
		Draft:   sdk.Draft{NGram: c.Draft.NGram},
		Context: c.Context, Parallel: c.Parallel, KVTokens: c.KVTokens, Devices: c.Devices, Options: c.Options,
	}
}
