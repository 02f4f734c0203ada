package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/sdk"
)

// examineTimeout allows for a GPU's driver compiling kernels.
const examineTimeout = 2 * time.Minute

// modelsByName holds the models that use an engine. The empty name stands for any SOURCE.
type modelsByName map[string]config.Model

// engines examines each engine that is installed or declared. A fault in one that no model uses is only a warning.
func (r *report) engines(ctx context.Context, c *config.Config, byEngine map[string]modelsByName) {
	names := slices.Concat(config.OwnEngines, host.Installed(), slices.Collect(maps.Keys(c.Engines)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		e, started := start(ctx, name, c.Engines)
		models, used := byEngine[name], len(byEngine[name]) > 0
		if !used {
			models = modelsByName{"": {}}
		}
		var shown []finding
		// Each examination starts a process, so models with the same settings share one.
		bySettings := map[string][]finding{}
		for _, model := range slices.Sorted(maps.Keys(models)) {
			m := models[model]
			settings := fmt.Sprintf("%q %#v", m.Devices, m.Options)
			if _, seen := bySettings[settings]; !seen && slices.Contains(config.DefaultEngines, e.plugin.Name) {
				bySettings[settings] = e.examine(ctx, filepath.Join(c.DataDir, "plugins", name), m)
			}
			for _, f := range append([]finding{started}, bySettings[settings]...) {
				f.Fatal = f.Fatal && used
				if r.recordFailure(model, f); !slices.ContainsFunc(shown, f.repeats) {
					shown = append(shown, f)
					r.print(name, f)
				}
			}
		}
	}
}

type engine struct {
	config.Engine
	// plugin is zero if the engine does not start.
	plugin sdk.Plugin
}

func start(ctx context.Context, name string, blocks map[string]config.Engine) (engine, finding) {
	e, fix := engine{Engine: blocks[name]}, "Correct its engine block, or build or install its program again."
	if len(e.Command) == 0 {
		program, err := host.Find(name)
		if err != nil {
			return e, fatal(err, "Install Tacho again, and keep its programs in one folder.")
		}
		e.Command, fix = []string{program}, "Build or install "+program+" again."
	}
	process, err := host.Launcher{Blocks: blocks, Log: hclog.NewNullLogger()}.Start(ctx, name)
	if err != nil {
		failure, _ := errors.AsType[host.StartError](err)
		if strings.Contains(failure.Output, "libffi") {
			fix = "Install libffi.so.8: the package is libffi8 on Debian and Ubuntu."
		}
		return e, fatal(fmt.Errorf("%w\n%s", err, firstLines(failure.Output)), fix)
	}
	process.Kill()
	e.plugin = process.Plugin
	return e, passed("%s starts", strings.TrimSpace(e.Command[0]+" "+e.plugin.Version))
}

// examine has a native engine look at its own runtime and devices, which the server cannot load.
func (e engine) examine(ctx context.Context, dir string, m config.Model) (findings []finding) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	// These are fields of an sdk.OpenRequest, and hold only what JSON gave.
	request, _ := json.Marshal(map[string]any{"Dir": dir, "Model": map[string]any{"Devices": m.Devices, "Options": m.OptionsFor(e.plugin.Options)}})
	command := host.Subcommand(ctx, e.Engine, "doctor", string(request))
	var stderr bytes.Buffer
	command.Stderr, command.WaitDelay = &stderr, time.Second
	output, err := command.Output()
	if err == nil {
		err = json.Unmarshal(output, &findings)
	}
	if err != nil {
		err = fmt.Errorf("it failed while looking at its runtime and devices: %w\n%s", err, firstLines(stderr.String()))
		return []finding{fatal(err, "Check that it is of the same release as tacho. If so, delete "+dir+", or name another runtime.")}
	}
	return findings
}

// firstLines keeps a crash's cause, and not its stack.
func firstLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[:min(len(lines), 4)], "\n")
}
