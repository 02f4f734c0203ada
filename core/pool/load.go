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
	"github.com/tacho/tacho/sdk"
)

// Instance is a loaded model.
type Instance struct {
	Backend sdk.Backend
	Info    sdk.Info
	Loaded  time.Time
	// Plugin describes the engine.
	Plugin sdk.Plugin
	Markup *chat.Markup
	// Template is nil if the model cannot chat, and NoTemplate then says why.
	Template   *chat.Template
	NoTemplate error

	process *host.Process
}

func (m *Model) load(ctx context.Context) (*Instance, error) {
	if err := m.Config.Unchecked; err != nil {
		return nil, fmt.Errorf("%w. Its options are unchecked, so restart Tacho once the engine works", err)
	}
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
	info := instance.Info
	fields := []any{"engine", m.Engine(), "device", info.Device, "context", info.Context, "parallel", info.Parallel}
	if bytes, known := info.RAM.Get(); known {
		fields = append(fields, "ram_mb", bytes>>20)
	}
	if bytes, known := info.VRAM.Get(); known {
		fields = append(fields, "vram_mb", bytes>>20)
	}
	m.log.Info("ready", append(fields, "took", time.Since(began).Round(time.Millisecond))...)
	return instance, nil
}

// open has the model's engine load it.
func (m *Model) open(ctx context.Context) (_ *Instance, err error) {
	spec, chosen, err := m.download(ctx)
	if err != nil {
		return nil, err
	}
	process := chosen.Process
	defer func() {
		if err != nil {
			process.Abandon(err)
		}
	}()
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
	return &Instance{Backend: backend, Info: backend.Info(), Loaded: time.Now(), Plugin: process.Plugin, process: process}, nil
}

func (m *Model) launcher(env map[string]map[string]string) host.Launcher {
	return host.Launcher{Blocks: m.pool.config.Engines, Env: env, Log: m.log}
}
