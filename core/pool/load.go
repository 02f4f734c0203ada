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

	runner  *runner
	process *host.Process
}

// lessons are what one load spares the next.
type lessons struct {
	// proven is the engine of the last load, if that succeeded.
	proven string
	// relaunch is the environment that an engine last asked for, under its name.
	relaunch map[string]map[string]string
	// inspected is the engine's look at the whole model, and estimated the memory in the first look that led to it.
	inspected sdk.Info
	estimated sdk.Opt[[2]sdk.Opt[int64]]
}

func (r *runner) load(ctx context.Context, l *life) (*Instance, error) {
	if err := r.recipe.Unchecked; err != nil {
		return nil, fmt.Errorf("%w. Its options are unchecked: once the engine works, a reload (SIGHUP) checks them again", err)
	}
	began := time.Now()
	r.log.Info("loading", "source", r.recipe.Source)
	instance, err := r.open(ctx, l)
	if _, ok := errors.AsType[*sdk.Relaunch](err); ok {
		instance, err = r.open(ctx, l)
	}
	if err != nil {
		r.proven = ""
		return nil, err
	}
	r.prepareChat(instance)
	r.description.Store(newDescription(instance.Info, instance.Template, true))
	info := instance.Info
	fields := []any{"engine", r.Engine(), "device", info.Device, "context", info.Context, "parallel", info.Parallel}
	if l.maxKV > 0 {
		fields = append(fields, "max_kv_tokens", l.maxKV)
	}
	if bytes, known := info.RAM.Get(); known {
		fields = append(fields, "ram_mb", bytes>>20)
	}
	if bytes, known := info.VRAM.Get(); known {
		fields = append(fields, "vram_mb", bytes>>20)
	}
	r.log.Info("ready", append(fields, "load_ms", time.Since(began).Milliseconds())...)
	return instance, nil
}

// open has the model's engine load it. Nothing is evicted until the engine has run and accepted the files.
func (r *runner) open(ctx context.Context, l *life) (_ *Instance, err error) {
	spec, chosen, err := r.download(ctx)
	if err != nil {
		return nil, err
	}
	process := chosen.Process
	defer func() {
		if err != nil {
			process.Abandon(err)
		}
	}()
	dir := filepath.Join(r.recipe.dataDir, "plugins", chosen.Engine)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the engine's folder under data_dir: %w", err)
	}
	request := sdk.OpenRequest{Model: spec, Dir: dir, Progress: func(stage string) { r.log.Info(stage) }}
	defer func() {
		if relaunch, ok := errors.AsType[*sdk.Relaunch](err); ok {
			r.relaunch = map[string]map[string]string{chosen.Engine: relaunch.Env}
		}
	}()
	if err := process.Plugin.Prepare(ctx, request); err != nil {
		return nil, err
	}
	r.estimate(ctx, spec, chosen)
	if err := r.awaitRoom(ctx, l); err != nil {
		return nil, err
	}
	request.Model.MaxKVTokens = l.maxKV
	backend, err := process.Plugin.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	r.proven = chosen.Engine
	return &Instance{Backend: backend, Info: backend.Info(), Loaded: time.Now(), Plugin: process.Plugin, runner: r, process: process}, nil
}

func (r *runner) launcher(env map[string]map[string]string) host.Launcher {
	return host.Launcher{Blocks: r.recipe.engines, Env: env, Log: r.log}
}
