package pool

import (
	"context"
	"errors"
	"fmt"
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
	Plugin        sdk.Plugin
	ControlTokens *chat.ControlTokens
	// Template is nil if the model cannot chat, and NoTemplate then says why.
	Template   *chat.Template
	NoTemplate error

	runner  *runner
	process *host.Process
}

// loadCache holds what a load has found out, so that the next load is faster.
type loadCache struct {
	// lastEngine names the engine of the last load, if that load succeeded.
	lastEngine string
	// relaunchEnv holds the variables of the last [sdk.Relaunch], under the engine's name.
	relaunchEnv map[string]map[string]string
	// inspected is the engine's Inspect result with all the files downloaded. estimated is the RAM and VRAM that the
	// first Inspect of that load reported, and serves as its cache key.
	inspected sdk.Info
	estimated sdk.Opt[[2]sdk.Opt[int64]]
}

func (r *runner) load(ctx context.Context, run *engineRun) (*Instance, error) {
	began := time.Now()
	r.log.Info("loading", "source", r.settings.Source)
	var instance *Instance
	err := r.withPrepared(ctx, func(process *host.Process, request sdk.OpenRequest) (err error) {
		instance, err = r.open(ctx, run, process, request)
		return err
	})
	if err != nil {
		r.lastEngine = ""
		return nil, err
	}
	r.prepareChat(instance)
	r.description.Store(newDescription(instance.Info, instance.Template, true))
	info := instance.Info
	fields := []any{"engine", r.engine(), "device", info.Device, "context", info.Context, "parallel", info.Parallel}
	if run.maxKV > 0 {
		fields = append(fields, "max_kv_tokens", run.maxKV)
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

// dryRun does the part of a load that needs no memory, to check a changed model while the old one still serves.
func (r *runner) dryRun(ctx context.Context) error {
	r.log.Info("checking the changed model", "source", r.settings.Source)
	return r.withPrepared(ctx, func(process *host.Process, _ sdk.OpenRequest) error {
		process.Kill()
		return nil
	})
}

// withPrepared is withEngine for an engine that has prepared the model.
func (r *runner) withPrepared(ctx context.Context, use func(*host.Process, sdk.OpenRequest) error) error {
	if err := r.settings.Unchecked; err != nil && r.settings.fromFolder() {
		return err
	} else if err != nil {
		return fmt.Errorf("%w. Its options are unchecked: once the engine works, a reload (SIGHUP) checks them again", err)
	}
	return r.withEngine(ctx, func(spec sdk.ModelSpec, chosen host.Choice) error {
		request, err := r.prepare(ctx, spec, chosen)
		if err != nil {
			return err
		}
		return use(chosen.Process, request)
	})
}

// withEngine downloads the model and calls use with its running engine, which it ends if use fails. If the failure is
// an [sdk.Relaunch], it tries once more with the environment that the engine asked for.
func (r *runner) withEngine(ctx context.Context, use func(sdk.ModelSpec, host.Choice) error) error {
	for relaunched := false; ; relaunched = true {
		spec, chosen, err := r.download(ctx)
		if err != nil {
			return err
		}
		if err = use(spec, chosen); err != nil {
			chosen.Process.Abandon(err)
		}
		relaunch, asked := errors.AsType[*sdk.Relaunch](err)
		if asked {
			r.relaunchEnv = map[string]map[string]string{chosen.Engine: relaunch.Env}
		}
		if !asked || relaunched {
			return err
		}
	}
}

// prepare does every check that is possible while other models are still loaded.
func (r *runner) prepare(ctx context.Context, spec sdk.ModelSpec, chosen host.Choice) (sdk.OpenRequest, error) {
	dir, err := host.MakeDir(r.settings.dataDir, chosen.Engine)
	request := sdk.OpenRequest{Model: spec, Dir: dir, Progress: r.progress}
	if err != nil {
		return request, err
	}
	r.estimate(ctx, spec, chosen)
	// A model that can never fit is not worth converting.
	if err := r.checkCapacity(); err != nil {
		return request, err
	}
	return request, chosen.Process.Plugin.Prepare(ctx, request)
}

func (r *runner) checkCapacity() error {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.remote {
		return nil
	}
	return p.limits.checkCapacity(&r.modelState, filter(p.states(), func(s *modelState) bool { return s.allocated && !s.remote && s.name != r.name }))
}

func (r *runner) progress(stage string) {
	r.log.Info(stage)
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.lastProgress = time.Now()
}

// open waits for the model's memory to be reserved, and then has the engine load the model.
func (r *runner) open(ctx context.Context, run *engineRun, process *host.Process, request sdk.OpenRequest) (*Instance, error) {
	if err := r.awaitReservation(ctx, run); err != nil {
		return nil, err
	}
	r.pool.limitCaches()
	request.Model.MaxKVTokens = run.maxKV
	backend, err := process.Plugin.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	r.lastEngine = r.engine()
	return &Instance{Backend: backend, Info: backend.Info(), Loaded: time.Now(), Plugin: process.Plugin, runner: r, process: process}, nil
}

func (r *runner) launcher(env map[string]map[string]string) host.Launcher {
	return host.Launcher{Blocks: r.settings.engines, Env: env, Log: r.log, Spawn: r.pool.spawn}
}
