package host

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

// startTimeout bounds the handshake and Describe, for which an engine loads nothing.
const startTimeout = 20 * time.Second

// Child is the control of an engine's process. It is a [*launch.Process], except in tests.
type Child interface {
	Lost() <-chan struct{}
	Ping(context.Context) error
	Kill() string
}

// SpawnFunc starts the named engine. The Backend that its Plugin opens must implement every optional interface.
type SpawnFunc func(ctx context.Context, name string, command launch.Command) (sdk.Plugin, Child, error)

// Process is a running engine. It keeps the engine's last output, for the log after a crash.
type Process struct {
	Child
	// Plugin calls the engine through a [guard].
	Plugin sdk.Plugin

	output *tail
	log    hclog.Logger
}

// Crashed kills what is left of the process, and logs its last output.
func (p *Process) Crashed() {
	exit := p.Kill()
	p.log.Error("the engine crashed", "exit", exit, "last_output", p.output.String())
}

// Abandon kills the process after a call to it failed with err. If err is a crash, it also logs the last output.
func (p *Process) Abandon(err error) {
	if sdk.AsError(err).Kind == sdk.Crashed {
		p.Crashed()
	} else {
		p.Kill()
	}
}

// Launcher starts engines by name.
type Launcher struct {
	// Blocks are the config's engine blocks.
	Blocks map[string]config.Engine
	// Env holds, for each engine, variables that override its block's.
	Env map[string]map[string]string
	Log hclog.Logger
	// Idle, if it is not nil, keeps engines that have inspected a model, for reuse.
	Idle Idle
	// Spawn replaces the start of a child process, so that tests can run engines in process. It is nil otherwise.
	Spawn SpawnFunc
}

// StartError reports an engine that did not start. Output is only for the operator, so the message leaves it out.
type StartError struct {
	error
	Output string
}

func (e StartError) Unwrap() error { return e.error }

// Start runs the named engine.
func (l Launcher) Start(ctx context.Context, name string) (*Process, error) {
	block, output := l.Blocks[name], &tail{}
	log := l.Log.With("engine", name)
	guard := newGuard(log)
	command := launch.Command{
		Args: slices.Clone(block.Command), Log: limitedLog{l.Log.Named(name), guard.logged},
		Stderr: io.MultiWriter(output, newRateLimit(log, printedPerMinute, "the engine floods its output")),
	}
	spawn := l.Spawn
	if spawn == nil {
		if spawn = spawnProcess; len(command.Args) == 0 {
			program, err := Find(name)
			if err != nil {
				return nil, err
			}
			command.Args = []string{program}
		}
	}
	command.SHA256, _ = hex.DecodeString(block.SHA256) // The config has checked it.
	for _, variables := range []map[string]string{block.Env, l.Env[name]} {
		for key, value := range variables {
			command.Env = append(command.Env, key+"="+value)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, sdk.Errorf(sdk.Unavailable, "it did not answer within %v", startTimeout))
	defer cancel()
	plugin, child, err := spawn(ctx, name, command)
	if err != nil {
		last := output.String()
		if last != "" {
			log.Error("the engine did not start", "last_output", last)
		}
		return nil, StartError{fmt.Errorf("engine %q: %w", name, err), last}
	}
	guard.kill = func() { child.Kill() }
	go guard.ping(child.Ping, child.Lost())
	return &Process{child, guard.plugin(plugin), output, log}, nil
}

func spawnProcess(ctx context.Context, _ string, command launch.Command) (sdk.Plugin, Child, error) {
	process, err := launch.Start(ctx, command)
	if err != nil {
		return sdk.Plugin{}, nil, err
	}
	return process.Plugin, process, nil
}
