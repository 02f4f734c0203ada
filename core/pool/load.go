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
	// Params are the request keys that the engine wants.
	Params sdk.Schema
	Markup *chat.Markup
	// Template is nil if the model cannot chat, and NoTemplate then says why.
	Template   *chat.Template
	NoTemplate error

	process *host.Process
}

func (m *Model) load(ctx context.Context) (*Instance, error) {
	began := time.Now()
	m.log.Info("loading", "engine", m.Config.Engine, "source", m.Config.Source)
	instance, err := m.open(ctx)
	if relaunch, ok := errors.AsType[*sdk.Relaunch](err); ok {
		m.relaunch = relaunch.Env
		instance, err = m.open(ctx)
	}
	if err != nil {
		return nil, err
	}
	instance.Markup = chat.NewMarkup(instance.Info.Vocab)
	if instance.Template, instance.NoTemplate = m.template(instance.Info); instance.NoTemplate != nil {
		m.log.Warn("chat requests will be refused", "reason", instance.NoTemplate)
	}
	m.description.Store(newDescription(instance.Info, instance.Template, true))
	m.log.Info("ready", "device", instance.Info.Device, "context", instance.Info.Context,
		"parallel", instance.Info.Parallel, "took", time.Since(began).Round(time.Millisecond))
	return instance, nil
}

// open starts the engine, downloads what it says it needs, and has it load the model.
func (m *Model) open(ctx context.Context) (_ *Instance, err error) {
	dir := filepath.Join(m.pool.config.DataDir, "plugins", m.Config.Engine)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the engine's folder under data_dir: %w", err)
	}
	process, err := m.start(ctx, m.relaunch)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && sdk.AsError(err).Kind == sdk.Crashed {
			m.logCrash(process)
		} else if err != nil {
			process.Kill()
		}
	}()
	spec := m.spec()
	if spec.Source, err = m.fetch(ctx, process, m.Config.Source); err != nil {
		return nil, err
	}
	if draft := m.Config.Draft.Source; draft != "" {
		if spec.Draft.Source, err = m.fetch(ctx, process, draft); err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
	}
	backend, err := process.Plugin.Open(ctx, sdk.OpenRequest{
		Model: spec, Dir: dir, Progress: func(stage string) { m.log.Info(stage) },
	})
	if err != nil {
		return nil, err
	}
	return &Instance{Backend: backend, Info: backend.Info(), Params: process.Plugin.Params, process: process}, nil
}

// fetch brings a source onto this machine, once the engine has seen that it can serve it.
func (m *Model) fetch(ctx context.Context, process *host.Process, written string) (sdk.Source, error) {
	source, err := hub.ParseSource(written, m.pool.config.Dir)
	if err != nil {
		return sdk.Source{}, err
	}
	snapshot, err := m.pool.hub.Resolve(ctx, source)
	if err != nil {
		return sdk.Source{}, err
	}
	spec := m.spec()
	spec.Source = snapshot.Source
	inspected, err := process.Plugin.Inspect(ctx, spec)
	if err != nil {
		return sdk.Source{}, err
	}
	return snapshot.Source, snapshot.Fetch(ctx, inspected.Files)
}

func (m *Model) start(ctx context.Context, env map[string]string) (*host.Process, error) {
	return host.Start(ctx, m.Config.Engine, m.pool.config.Engines[m.Config.Engine], env, m.log)
}

// spec lacks its sources.
func (m *Model) spec() sdk.ModelSpec {
	c := m.Config
	return sdk.ModelSpec{
		Draft:   sdk.Draft{NGram: c.Draft.NGram},
		Context: c.Context, Parallel: c.Parallel, KVTokens: c.KVTokens, Devices: c.Devices, Options: c.Options,
	}
}

func (m *Model) template(info sdk.Info) (*chat.Template, error) {
	switch {
	case m.Config.ChatTemplate != "":
		return chat.ReadTemplate(m.Config.ChatTemplate)
	case info.ChatTemplate == "":
		return nil, errors.New("it has no chat template")
	}
	return chat.Compile(info.ChatTemplate)
}

func (m *Model) logCrash(process *host.Process) {
	exit := process.Kill()
	m.log.Error("the engine crashed", "engine", m.Config.Engine, "exit", exit, "last_output", process.LastOutput())
}
