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
	began := time.Now()
	r.log.Info("loading", "source", r.recipe.Source)
	var instance *Instance
	err := r.withPrepared(ctx, func(process *host.Process, request sdk.OpenRequest) (err error) {
		instance, err = r.open(ctx, l, process, request)
		return err
	})
	if err != nil {
		r.proven = ""
		return nil, err
	}
	r.prepareChat(instance)
	r.description.Store(newDescription(instance.Info, instance.Template, true))
	info := instance.Info
	fields := []any{"engine", r.engine(), "device", info.Device, "context", info.Context, "parallel", info.Parallel}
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

// rehearse does all of a load that needs no room, to see that it would get that far.
func (r *runner) rehearse(ctx context.Context) error {
	r.log.Info("checking the changed model", "source", r.recipe.Source)
	return r.withPrepared(ctx, func(process *host.Process, _ sdk.OpenRequest) error {
		process.Kill()
		return nil
	})
}

// withPrepared gives use an engine that has prepared the model, and ends that engine if anything fails.
// It obeys one [sdk.Relaunch].
func (r *runner) withPrepared(ctx context.Context, use func(*host.Process, sdk.OpenRequest) error) error {
	if err := r.recipe.Unchecked; err != nil && r.recipe.fromFolder() {
		return err
	} else if err != nil {
		return fmt.Errorf("%w. Its options are unchecked: once the engine works, a reload (SIGHUP) checks them again", err)
	}
	for relaunched := false; ; relaunched = true {
		spec, chosen, err := r.download(ctx)
		if err != nil {
			return err
		}
		request, err := r.prepare(ctx, spec, chosen)
		if err == nil {
			err = use(chosen.Process, request)
		}
		if err != nil {
			chosen.Process.Abandon(err)
		}
		relaunch, asked := errors.AsType[*sdk.Relaunch](err)
		if asked {
			r.relaunch = map[string]map[string]string{chosen.Engine: relaunch.Env}
		}
		if !asked || relaunched {
			return err
		}
	}
}

// prepare checks all that can be checked while other models are loaded.
func (r *runner) prepare(ctx context.Context, spec sdk.ModelSpec, chosen host.Choice) (sdk.OpenRequest, error) {
	request := sdk.OpenRequest{Model: spec, Dir: filepath.Join(r.recipe.dataDir, "plugins", chosen.Engine), Progress: r.progress}
	if err := os.MkdirAll(request.Dir, 0o700); err != nil {
		return request, fmt.Errorf("making the engine's folder under data_dir: %w", err)
	}
	r.estimate(ctx, spec, chosen)
	// A model that can never fit is not worth converting.
	if err := r.refusal(); err != nil {
		return request, err
	}
	return request, chosen.Process.Plugin.Prepare(ctx, request)
}

func (r *runner) refusal() error {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.weightless {
		return nil
	}
	return p.limits.refusal(&r.seat, only(p.seats(), func(s *seat) bool { return s.placed && !s.weightless && s.name != r.name }))
}

func (r *runner) progress(stage string) {
	r.log.Info(stage)
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.heard = time.Now()
}

// open waits for room, and has the engine load the model there.
func (r *runner) open(ctx context.Context, l *life, process *host.Process, request sdk.OpenRequest) (*Instance, error) {
	if err := r.awaitRoom(ctx, l); err != nil {
		return nil, err
	}
	r.pool.limitCaches()
	request.Model.MaxKVTokens = l.maxKV
	backend, err := process.Plugin.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	r.proven = r.engine()
	return &Instance{Backend: backend, Info: backend.Info(), Loaded: time.Now(), Plugin: process.Plugin, runner: r, process: process}, nil
}

func (r *runner) launcher(env map[string]map[string]string) host.Launcher {
	return host.Launcher{Blocks: r.recipe.engines, Env: env, Log: r.log, SharedOptions: r.recipe.SharedOptions, Spawn: r.pool.spawn}
}
