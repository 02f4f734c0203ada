package inventory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
)

// converterName is the engine that converts checkpoints. Its folder is private, so only its own program lists and
// removes the conversions.
const converterName = "ggml"

// conversion mirrors the engine's checkpoint.Conversion.
type conversion struct {
	Name, Path, Type string
	Size             int64
	Sources          []string
	Unreachable      string

	by converter
}

// converter is that engine, under any name that an engine block gives it.
type converter struct {
	config.Engine
	dir string
}

func listConversions(ctx context.Context, c *config.Config) (all []conversion, failures error) {
	folders, _ := os.ReadDir(filepath.Join(c.DataDir, "plugins")) // There is no such folder before the first load.
	for _, folder := range folders {
		e, err := converterNamed(ctx, c, folder.Name())
		var some []conversion
		if err == nil && e.dir != "" {
			var output []byte
			if output, err = e.run(ctx, "conversions", e.dir); err == nil {
				err = json.Unmarshal(output, &some)
			}
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("the engine %s did not list its conversions: %w", folder.Name(), err))
		}
		for _, one := range some {
			one.by = e
			all = append(all, one)
		}
	}
	return all, failures
}

// converterNamed returns the converter of that name, or the zero value if the name is another engine's.
func converterNamed(ctx context.Context, c *config.Config, name string) (converter, error) {
	block, declared := c.Engines[name]
	e := converter{block, filepath.Join(c.DataDir, "plugins", name)}
	if !declared && name == converterName {
		program, err := host.Find(name)
		e.Command = []string{program}
		return e, err
	} else if !declared {
		return converter{}, nil
	}
	// Starting it also checks the program against the block's sha256.
	process, err := host.Launcher{Blocks: c.Engines, Log: hclog.NewNullLogger()}.Start(ctx, name)
	if err != nil {
		return converter{}, err
	}
	if process.Kill(); process.Plugin.Name != converterName {
		return converter{}, nil
	}
	return e, nil
}

func (e converter) run(ctx context.Context, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	command := host.Subcommand(ctx, e.Engine, args...)
	var stderr bytes.Buffer
	command.Stderr, command.WaitDelay = &stderr, time.Second
	output, err := command.Output()
	if err != nil {
		cause, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
		return nil, errors.New(cmp.Or(cause, err.Error()))
	}
	return output, nil
}

func (c conversion) remove(ctx context.Context) error {
	_, err := c.by.run(ctx, "remove-conversion", c.by.dir, c.Name)
	return err
}

// isOf reports whether c was converted from one of the paths to that weight type. An empty type matches any.
func (c conversion) isOf(paths []string, typ string) bool {
	return (typ == "" || typ == c.Type) && slices.ContainsFunc(paths, func(path string) bool {
		return slices.Contains(c.Sources, resolved(path))
	})
}

// resolved returns a path as the engine records it, with the symbolic links among its folders resolved. The path need
// not exist.
func resolved(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path, _ = filepath.EvalSymlinks(path)
		return path
	} else if filepath.Dir(path) == path {
		return path
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}
