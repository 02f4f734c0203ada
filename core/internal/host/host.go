// Package host finds engines' programs and runs them as processes.
package host

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
)

// Process is a running engine that remembers its last output.
type Process struct {
	*sdk.Process
	output *tail
}

// LastOutput returns the last lines that the engine printed. It is complete after Kill.
func (p *Process) LastOutput() string { return p.output.String() }

// Start runs the named engine. Its block is the zero Engine if the config has none; env overrides the block's.
func Start(ctx context.Context, name string, block config.Engine, env map[string]string, log hclog.Logger) (*Process, error) {
	output := &tail{}
	command := sdk.Command{Args: slices.Clone(block.Command), Log: log, Stderr: output}
	if len(command.Args) == 0 {
		program, err := find(name)
		if err != nil {
			return nil, err
		}
		command.Args = []string{program}
	}
	command.SHA256, _ = hex.DecodeString(block.SHA256) // The config has checked it.
	for _, variables := range []map[string]string{block.Env, env} {
		for key, value := range variables {
			command.Env = append(command.Env, key+"="+value)
		}
	}
	process, err := sdk.Launch(ctx, command)
	if err != nil {
		if last := output.String(); last != "" {
			log.Error("the engine did not start", "engine", name, "last_output", last)
		}
		return nil, fmt.Errorf("engine %q: %w", name, err)
	}
	return &Process{process, output}, nil
}

// find looks beside the server's own program, then on PATH.
func find(name string) (string, error) {
	program := "tacho-engine-" + name
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), program)); err == nil {
				return path, nil
			}
		}
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("there is no engine %q: put %s beside tacho or on PATH, or declare it in an engine block. "+
			"Tacho's own is \"ggml\"", name, program)
	}
	return path, nil
}
