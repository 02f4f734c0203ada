package pullcmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/cmd/internal/inventory"
	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
)

// pullConfig pulls every model that has a block, and continues after one fails. It skips found models, which may number
// thousands.
func pullConfig(ctx context.Context, o config.Options, prepare bool) error {
	written, err := setup.LoadConfig(ctx, o)
	if err != nil {
		return err
	}
	log := setup.Logger("info")
	c := setup.WithFound(written, log)
	if left := len(c.Models) - len(written.Models); left > 0 {
		log.Warn("models that have no block are left as they are; tacho pull --runtime installs the runtime for them", "count", left)
	}
	downloads := hub.New(log, os.Stderr)
	var failed []error
	for _, name := range slices.Sorted(maps.Keys(written.Models)) {
		if m := c.Models[name]; m.Unchecked != nil {
			failed = append(failed, fmt.Errorf("model %q: %w", name, m.Unchecked))
		} else if m.Source == "" {
			continue
		} else if path, err := pullModel(ctx, c, m, downloads, log.With("model", name), prepare); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failed = append(failed, fmt.Errorf("model %q: %w", name, err))
		} else {
			fmt.Printf("%s\t%s\n", name, path)
		}
	}
	return errors.Join(failed...)
}

func pullModel(ctx context.Context, c *config.Config, m config.Model, downloads *hub.Client, log hclog.Logger, prepare bool) (path string, _ error) {
	source, err := hub.ParseSource(m.Source, c.Dir)
	if err != nil {
		return "", err
	}
	snapshot, err := newest(ctx, downloads, source)
	if err == nil && m.Draft.Source == "" && !m.Spec().Draft.NoMTP {
		err = snapshot.FetchHead(ctx, false) // A load does not wait for the head of a model that is cached.
	}
	if err != nil {
		return "", err
	} else if prepare {
		return snapshot.Source.Path, prepareModel(ctx, c, m, downloads, log)
	}
	return snapshot.Source.Path, pool.Fetch(ctx, c, m, downloads, log, false)
}

// gpuOptions place a model on its GPUs, and have no bearing on its files.
var gpuOptions = []string{"gpu_layers", "tensor_split", "tensor_overrides", "cpu_experts", "expert_cache_mb"}

// prepareModel has the engine install and convert what the model needs. It falls back to the CPU, since a container
// image is seldom built on a machine with the GPU that it is meant for.
func prepareModel(ctx context.Context, c *config.Config, m config.Model, downloads *hub.Client, log hclog.Logger) error {
	if err := inventory.KeepSources(ctx, c); err != nil {
		return err
	}
	onGPU := pool.Fetch(ctx, c, m, downloads, log, true)
	options := maps.Clone(m.Options)
	maps.DeleteFunc(options, func(name string, _ any) bool { return slices.Contains(gpuOptions, name) })
	namesGPU := slices.ContainsFunc(m.Devices, func(name string) bool { return name != "cpu" }) || len(options) < len(m.Options)
	if onGPU == nil || !namesGPU || ctx.Err() != nil {
		return onGPU
	}
	m.Devices, m.Options = []string{"cpu"}, options
	if err := pool.Fetch(ctx, c, m, downloads, log, true); err != nil {
		return err
	}
	log.Warn("the model was prepared on the CPU; tacho pull --runtime installs the runtime for another machine's GPU", "cause", onGPU)
	return nil
}

// pullRuntime leaves the work to the ggml engine, which prints the folder or the error.
func pullRuntime(ctx context.Context, file, build string) error {
	c, err := setup.LoadConfig(ctx, config.Options{File: file, NoModels: true, Listen: setup.NoListen})
	if err != nil {
		return err
	}
	engine := c.Engines["ggml"]
	if len(engine.Command) == 0 {
		program, err := host.Find("ggml")
		if err != nil {
			return err
		}
		engine.Command = []string{program}
	}
	dir, err := host.MakeDir(c.DataDir, "ggml")
	if err != nil {
		return err
	}
	command := host.Subcommand(ctx, engine, "install", dir, build)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if runtime, ok := c.ModelDefaults.Options["runtime"].(string); ok {
		command.Env = append(command.Env, "TACHO_GGML_RUNTIME="+runtime)
	}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // It then removes a partial download.
	if err = command.Run(); command.ProcessState != nil && command.ProcessState.ExitCode() == 1 {
		return setup.ErrLogged
	}
	return err
}
