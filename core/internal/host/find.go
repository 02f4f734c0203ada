package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/config"
)

const programPrefix = "tacho-engine-"

// Find returns an engine's program. It looks beside the server's own program, then on PATH.
func Find(name string) (string, error) {
	program := programPrefix + name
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
			"Tacho's own are %s", name, program, strings.Join(config.OwnEngines, ", "))
	}
	return path, nil
}

// Installed names the engines that need no block, in order.
func Installed() (names []string) {
	self, _ := os.Executable()
	self, _ = filepath.EvalSymlinks(self)
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), filepath.Dir(self)) {
		entries, _ := os.ReadDir(dir) // PATH often names folders that are not there.
		for _, entry := range entries {
			if name, ok := strings.CutPrefix(entry.Name(), programPrefix); ok && !entry.IsDir() {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// MakeDir creates an engine's private folder under data_dir, and returns its path.
func MakeDir(dataDir, engine string) (string, error) {
	dir := filepath.Join(dataDir, "plugins", engine)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("making the engine's folder under data_dir: %w", err)
	}
	return dir, nil
}

// Subcommand runs an engine's program as a tool, and not as a plugin. The block must have its Command.
func Subcommand(ctx context.Context, block config.Engine, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, block.Command[0], slices.Concat(block.Command[1:], args)...)
	command.Env = os.Environ()
	for name, value := range block.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	return command
}
